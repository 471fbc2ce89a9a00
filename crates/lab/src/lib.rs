//! A whole cellwise fleet on one machine, for demonstrations and black-box tests.
//!
//! etcd, the API servers, Prometheus, Git and the operator are real. Azure, AWS, Talos, the kubelet and the
//! application are fakes, which share no code with the product. Flux's controllers can be either,
//! and [`Lab::start_in_pods`] runs the application and the operator on real nodes.
//!
//! ```no_run
//! # async fn example() -> anyhow::Result<()> {
//! use cellwise_lab::{Lab, Options};
//!
//! let lab = Lab::start(Options::default()).await?;
//! let good = &lab.info().commits.good;
//! lab.apply(&lab.release_manifest("good", good)).await?;
//! println!("{} requests failed so far", lab.client_summary().failures);
//! # Ok(())
//! # }
//! ```

mod bench;
mod cell;
mod clients;
mod cluster;
mod control;
mod credentials;
mod crowd;
mod directory;
mod extras;
mod fakes;
mod fault;
mod fleet;
mod flux;
mod git_server;
mod gitea;
mod go;
mod ha_proxy;
mod hosted;
mod hub;
mod info;
mod internal;
mod lab;
mod layout;
mod meter;
mod net;
mod objects;
mod operator;
mod page;
mod place;
mod platform;
mod pods;
mod power_dns;
mod process;
mod programs;
mod prometheus;
mod records;
mod repository;
mod route53;
mod runtime;
mod shared;
mod signing;
mod site;
mod switch;
mod team;
mod traffic;
mod wait;

pub use bench::Bench;
pub use control::send_fault;
pub use credentials::Person;
pub use crowd::Crowd;
pub use extras::{Extras, GitHost, Name};
pub use fakes::app::Behaviour;
pub use fakes::aws::{Aws, AwsTrouble};
pub use fakes::azure::nexus::NexusFault;
pub use fakes::azure::{
    AzureRequest, AzureRestriction, Caller, ClusterTrait, EndpointId, EndpointSetting,
    EndpointStatus, Handling,
};
pub use fakes::flux::FluxReady;
pub use fakes::machines::Operation;
pub use fakes::talos::Health;
pub use fault::Fault;
pub use flux::{Controller, Controllers, Flux, build_controllers};
pub use git_server::RefUpdate;
pub use hosted::HostedRepository;
pub use info::{
    AzureInfo, CellInfo, Commit, Commits, Info, OneCellInfo, OperatorCommand, Service, TeamCommits,
    TeamInfo,
};
pub use internal::{InternalClient, build_external_dns, start_external_dns};
pub use lab::{Lab, Options, set_cluster_traits};
pub use layout::{Files, Layout};
pub use net::Port;
pub use operator::{Operator, forget_package};
pub use page::Page;
pub use platform::Platform;
pub use pods::handle::Pods;
pub use pods::images::{Images, build_dockerfile};
pub use programs::{fetch_gitea, fetch_programs};
pub use records::{ClientId, ClientRecord, ClientSummary, Failure, Summary};
pub use switch::Switch;
pub use traffic::Traffic;
pub use wait::wait_for;
