//! `cellwise init`: a starter Environment.

use std::{collections::BTreeSet, io::Write, path::PathBuf, process::ExitCode};

use anyhow::{Context, anyhow, ensure};
use cellwise_api::{CellName, GitUrl, Name};

use crate::output::{self, Exit};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The Environment's name
    #[arg(default_value = "prod")]
    name: Name,
    /// The cells' names
    #[arg(long, value_delimiter = ',', default_value = "az1,az2,az3", value_name = "NAMES")]
    cells: Vec<CellName>,
    /// The repository that the cells' Flux follows
    #[arg(long, default_value = "https://git.example.com/platform/fleet.git", value_name = "URL")]
    repository: GitUrl,
    /// What routes clients to the cells
    #[arg(long, default_value = "azure", value_name = "PROVIDER")]
    traffic: Provider,
    /// Write to this new file, in place of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Provider {
    Azure,
    Powerdns,
    Webhook,
}

pub(crate) fn main(args: &Args, namespace: Option<&str>) -> anyhow::Result<ExitCode> {
    let namespace =
        namespace.unwrap_or("releases").parse().map_err(|error| anyhow!("--namespace: {error}"))?;
    let text = starter(args, &namespace)?;
    match &args.output {
        Some(path) => std::fs::File::create_new(path)
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .with_context(|| format!("cannot create {}; name a new file", path.display()))?,
        None => output::print(&text)?,
    }
    Ok(Exit::Done.into())
}

fn starter(args: &Args, namespace: &Name) -> anyhow::Result<String> {
    let distinct = args.cells.iter().collect::<BTreeSet<_>>().len();
    ensure!(
        distinct == args.cells.len() && (2..=32).contains(&distinct),
        "--cells: name 2 to 32 different cells"
    );
    let each_cell = |pattern: &str| -> String {
        let fill = |(cell, number): (&CellName, u8)| {
            pattern.replace("@CELL@", cell.as_str()).replace("@N@", &number.to_string())
        };
        args.cells.iter().zip(1..).map(fill).collect()
    };
    let zone = match args.traffic {
        Provider::Azure => include_str!("azure.yaml").to_owned(),
        Provider::Webhook => include_str!("webhook.yaml").to_owned(),
        Provider::Powerdns => {
            include_str!("powerdns.yaml").to_owned()
                + &each_cell(include_str!("powerdns-cell.yaml"))
        }
    };
    Ok(include_str!("environment.yaml")
        .replace("@CELLS@\n", &each_cell(include_str!("cell.yaml")))
        .replace("@ZONE@\n", &zone)
        .replace("@NAME@", args.name.as_str())
        .replace("@NAMESPACE@", namespace.as_str())
        .replace("@REPOSITORY@", args.repository.as_str()))
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    #[test]
    fn it_suggests_the_gates_that_the_manual_advises() {
        let template = include_str!("environment.yaml").replace("#: ", "");
        let gates = template.split_once("  gates:").unwrap().1.split_once("\n\n").unwrap().0;
        assert!(
            include_str!("../../../../docs/setup.md").contains(&format!("{gates}\n  windows:"))
        );
    }

    #[test]
    fn every_starter_is_valid_with_its_suggestions_on_or_off() {
        for traffic in Provider::value_variants().iter().copied() {
            // Names that YAML would take for a number and a boolean.
            let cells = ["1", "no", "az3"].map(|name| name.parse().unwrap()).into();
            let repository = "ssh://git@git.test/a.git".parse().unwrap();
            let args =
                Args { name: "on".parse().unwrap(), cells, repository, traffic, output: None };
            let text = starter(&args, &"7".parse().unwrap()).unwrap();
            for text in [text.replace("#: ", ""), text] {
                let judged = crate::file::judge_all(text.as_bytes()).unwrap().remove(0);
                assert!(judged.environment.is_some(), "{:?}\n{text}", judged.faults);
            }
        }
    }
}
