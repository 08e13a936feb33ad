//! A reference NNRP server and client on the authors' runtime. native/README.md is its manual.

mod bench;
mod builders;
mod caller;
mod carrier;
mod codec;
mod engine;
mod report;
mod samples;
mod scenarios;
mod script;
mod server;

use std::process::ExitCode;

use anyhow::Result;
use argh::FromArgs;
use tokio::runtime::Builder;

/// A reference NNRP peer on the authors' Rust runtime.
#[derive(FromArgs)]
struct Args {
    /// use tokio's single-threaded runtime
    #[argh(switch)]
    single_thread: bool,
    #[argh(subcommand)]
    command: Command,
}

#[derive(FromArgs)]
#[argh(subcommand)]
enum Command {
    Serve(server::Args),
    Client(scenarios::Args),
    Build(builders::Args),
    Bench(bench::Args),
    Codec(codec::Args),
}

fn main() -> ExitCode {
    match run(argh::from_env()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("nnrp-peer: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(args: Args) -> Result<()> {
    let mut builder = if args.single_thread {
        Builder::new_current_thread()
    } else {
        Builder::new_multi_thread()
    };
    let runtime = builder.enable_all().build()?;
    // A spawned task can share a worker with the connection's driver; the main thread cannot.
    let task = match args.command {
        Command::Serve(args) => runtime.spawn(server::run(args)),
        Command::Client(args) => runtime.spawn(scenarios::run(args)),
        Command::Bench(args) => runtime.spawn(bench::run(args)),
        Command::Build(_) => return builders::run(),
        Command::Codec(args) => return codec::run(args),
    };
    runtime.block_on(task)?
}
