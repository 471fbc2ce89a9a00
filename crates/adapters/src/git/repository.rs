//! Bare repositories in the workspace, and the surroundings in which git runs.

use std::{env, fs, path::PathBuf, sync::LazyLock};

use cellwise_world::Failure;
use tokio::process::Command;

use crate::workspace::{Folder, Workspace, unwritable};

/// Keeps git from fetching by itself what a partial clone lacks.
pub(super) const NO_LAZY_FETCH: &str = "GIT_NO_LAZY_FETCH";

/// Without its path, a command with an environment of its own has to fork, which copies our page tables.
static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let folders = env::var_os("PATH").unwrap_or_default();
    let mut places = env::split_paths(&folders).map(|folder| folder.join("git"));
    places.find(|path| path.is_absolute() && path.is_file()).unwrap_or_else(|| "git".into())
});

impl Workspace {
    /// A new and empty bare repository.
    pub(super) fn repository(&self) -> Result<Folder, Failure> {
        let folder = self.folder()?;
        let path = folder.path();
        let fill = || {
            fs::create_dir(path.join("objects"))?;
            fs::create_dir(path.join("refs"))?;
            fs::write(path.join("HEAD"), "ref: refs/heads/main\n")?;
            fs::write(path.join("config"), "[core]\nrepositoryformatversion = 1\nbare = true\n")
        };
        fill().map_err(|error| unwritable(&error))?;
        Ok(folder)
    }
}

impl Folder {
    /// A git command on this repository that no ambient setting affects, and that reaches no server.
    pub(super) fn git(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&*PROGRAM);
        command.args(arguments).current_dir(self.path()).env_clear();
        command.envs(
            ["PATH", "GIT_EXEC_PATH"]
                .into_iter()
                .filter_map(|name| Some((name, env::var_os(name)?))),
        );
        command.env("GIT_DIR", self.path()).env("HOME", self.path()).envs([
            ("LC_ALL", "C"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
            (NO_LAZY_FETCH, "1"),
            ("GIT_ALLOW_PROTOCOL", "none"),
        ]);
        command
    }
}
