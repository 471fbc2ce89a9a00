//! SSH signatures.

use ssh_key::{HashAlg, PublicKey, SshSig};

use super::{Readability, Verdict, describe};

#[derive(Default)]
pub(super) struct Keyring(Vec<PublicKey>);

impl Keyring {
    /// Adds one key for each line. A line with options is left out, since they would not be honoured.
    pub(super) fn add(&mut self, text: &str) -> Readability {
        let mut readability = Readability::Whole;
        for line in
            text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
        {
            match PublicKey::from_openssh(line) {
                Ok(key) => self.0.push(key),
                Err(_) => readability = Readability::Damaged,
            }
        }
        readability
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn verify(&self, armored: &str, payload: &[u8]) -> Verdict {
        let Ok(signature) = SshSig::from_pem(rewrapped(armored)) else {
            return Verdict::Invalid("the SSH signature cannot be read".into());
        };
        let fingerprint = signature.public_key().fingerprint(HashAlg::Sha256).to_string();
        let Some(key) = self.0.iter().find(|key| key.key_data() == signature.public_key()) else {
            return Verdict::Unknown(describe("SSH", &fingerprint, ""));
        };
        let name = describe("SSH", &fingerprint, key.comment());
        match key.verify("git", payload, &signature) {
            Ok(()) => Verdict::Trusted(name),
            Err(_) => {
                Verdict::Invalid(format!("the signature of {name} does not match the commit"))
            }
        }
    }
}

/// The parser wants OpenSSH's 70 columns, and Git accepts any.
fn rewrapped(armored: &str) -> String {
    let body = armored.lines().filter(|line| !line.starts_with("-----")).flat_map(str::chars);
    let body: Vec<_> = body.filter(|c| !c.is_whitespace()).collect();
    let lines: Vec<String> = body.chunks(70).map(|line| line.iter().collect()).collect();
    format!("-----BEGIN SSH SIGNATURE-----\n{}\n-----END SSH SIGNATURE-----\n", lines.join("\n"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_signature_is_read_at_any_width() {
        let armor = |body: &str| {
            format!("-----BEGIN SSH SIGNATURE-----\n{body}\n-----END SSH SIGNATURE-----\n")
        };
        let wrapped = |width| armor(&format!("{}\n{}", "A".repeat(width), "A".repeat(100 - width)));
        assert_eq!(super::rewrapped(&(wrapped(64) + "\n")), wrapped(70));
    }
}
