//! Runs one live scenario of nnrp-conformance and prints its report as JSON.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{bail, Context, Result};
use argh::FromArgs;
use nnrp_conformance::{
    wire_endpoint::{ReferenceTransport, WireEndpointSecurity, WireReferenceEndpoint},
    wire_external::{run_wire_external_case, WireExternalCase, WireExternalCaseReport},
};
use serde_json::{json, Value};

const TIME_LIMIT: Duration = Duration::from_secs(60);
const CASES: [WireExternalCase; 7] = [
    WireExternalCase::CancelAbortClient,
    WireExternalCase::CancelAbortIpcClient,
    WireExternalCase::DeadlineBeforeSubmitClient,
    WireExternalCase::CapabilityRouteCacheClient,
    WireExternalCase::PriorityDeadlineProxy,
    WireExternalCase::ProgressBackpressureServer,
    WireExternalCase::ProgressBackpressureWebSocketServer,
];

/// Run one live scenario of nnrp-conformance.
#[derive(FromArgs)]
struct Args {
    /// the scenario's id, such as wire.control.cancel-abort.client
    #[argh(positional)]
    scenario: String,
    /// the target's locator or, in a server scenario, where the suite listens
    #[argh(positional)]
    locator: String,
    /// a DER certificate for localhost, to trust or to serve
    #[argh(option)]
    cert: Option<PathBuf>,
    /// its PKCS#8 DER key, which the suite wants in either role
    #[argh(option)]
    key: Option<PathBuf>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args: Args = argh::from_env();
    let Some(case) = CASES.into_iter().find(|case| case.scenario_id() == args.scenario) else {
        bail!("unknown scenario: want one of {:?}", CASES.map(WireExternalCase::scenario_id));
    };
    let endpoint = endpoint(case.transport(), &args)?;
    let run = tokio::time::timeout(TIME_LIMIT, run_wire_external_case(case, &endpoint));
    let report = run.await.with_context(|| format!("no end after {TIME_LIMIT:?}"))??;
    println!("{}", describe(&report));
    Ok(())
}

fn endpoint(transport: ReferenceTransport, args: &Args) -> Result<WireReferenceEndpoint> {
    // The suite takes these two carriers as a bare address.
    let address = args.locator.trim_start_matches("tcp://").trim_start_matches("quic://");
    let read = |path: &PathBuf| fs::read(path).with_context(|| format!("read {}", path.display()));
    let security = match (&args.cert, &args.key) {
        (Some(cert), Some(key)) => Some(WireEndpointSecurity {
            server_name: "localhost".into(),
            trusted_certificate_der: read(cert)?,
            certificate_der: read(cert)?,
            private_key_pkcs8_der: read(key)?,
        }),
        (None, None) => None,
        _ => bail!("--cert and --key go together"),
    };
    Ok(WireReferenceEndpoint { transport, endpoint: address.into(), security })
}

fn describe(report: &WireExternalCaseReport) -> Value {
    let frames = report.observed_frames.iter().map(|frame| {
        json!({
            "direction": format!("{:?}", frame.direction),
            "frame": format!("{:?}", frame.frame),
            "timestamp_us": frame.timestamp_us as u64,
            "detail": frame.detail,
        })
    });
    json!({
        "scenario": report.scenario_id,
        "mode": format!("{:?}", report.mode),
        "transport": report.transport.as_str(),
        "terminal": format!("{:?}", report.terminal),
        "elapsed_us": report.elapsed_us as u64,
        "frames": frames.collect::<Value>(),
        "drop_reason": fields(report.result_drop_reason),
        "trace_context": fields(report.trace_context),
        "cache_miss": fields(report.cache_miss),
    })
}

fn fields(metadata: Option<impl nnrp_oracle::Fields>) -> Value {
    metadata.map_or(Value::Null, |metadata| metadata.fields().into_iter().collect())
}
