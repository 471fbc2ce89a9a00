//! Where a cell and its clients are on the loopback network.

use std::net::Ipv4Addr;

use crate::records::ClientId;

/// The name and addresses of a cell.
#[derive(Clone)]
pub struct Place {
    pub name: String,
    pub address: Ipv4Addr,
    /// The network address of each quarter's /16. The stateful cell has none.
    pub blocks: Vec<Ipv4Addr>,
}

impl Place {
    /// The place of cell `az<number>`, for a number from 1 to 32.
    pub fn serving(number: u8) -> Self {
        let blocks = (0..4).map(|quarter| Ipv4Addr::new(127, 12 + 4 * number + quarter, 0, 0));
        let address = Ipv4Addr::new(127, 0, 1, number);
        Self { name: format!("az{number}"), address, blocks: blocks.collect() }
    }

    pub fn stateful() -> Self {
        Self { name: "sf".to_owned(), address: Ipv4Addr::new(127, 0, 1, 100), blocks: Vec::new() }
    }

    pub fn is_stateful(&self) -> bool {
        self.blocks.is_empty()
    }

    pub fn branch(&self) -> String {
        format!("lab-{}", self.name)
    }

    /// Each quarter's address blocks.
    pub fn subnets(&self) -> Vec<Vec<String>> {
        self.blocks.iter().map(|block| vec![format!("{block}/16")]).collect()
    }

    /// Each quarter's client, with its block.
    pub fn quarters(&self) -> impl Iterator<Item = (ClientId, Ipv4Addr)> {
        let id = |quarter| ClientId { home: self.name.clone(), quarter: Some(quarter) };
        (1..=4).map(id).zip(self.blocks.iter().copied())
    }
}
