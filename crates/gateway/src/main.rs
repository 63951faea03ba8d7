//! Serves RabbitMQ's JSON-RPC channel protocol to a server's PHP workers, over one broker connection.
//!
//! It all runs on one thread, so that publishes that arrive together leave in one write.

#![forbid(unsafe_code)]

mod budget;
mod buffers;
mod gateway;
mod http;
mod metrics;
mod provenance;
mod relay;
mod rpc;
mod sessions;
mod settings;
mod upstream;
mod work;

use std::process::ExitCode;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{LocalSet, spawn_local};
use vorpal_bunny_proto::VERSION;

use crate::gateway::Gateway;
use crate::metrics::Metrics;
use crate::sessions::RpcSessions;
use crate::settings::Settings;
use crate::upstream::Upstreams;
use crate::work::Workload;

const SWEEP_INTERVAL: Duration = Duration::from_millis(500);

fn main() -> ExitCode {
    let settings = Settings::read();
    // Reporting that the log cannot be written would panic, as it goes to the same place.
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).log_internal_errors(false);
    log.json().flatten_event(true).with_target(false).init();
    let served =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Into::into).and_then(|runtime| {
            let served = LocalSet::new().block_on(&runtime, serve(settings));
            // A connection attempt may still be waiting for its timeout.
            runtime.shutdown_background();
            served
        });
    served.map_or_else(
        |error| {
            tracing::error!(%error, "cannot start");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

async fn serve(settings: Settings) -> Result<(), Box<dyn std::error::Error>> {
    // The usual soft limit of 1024 is below a large server's workers.
    rlimit::increase_nofile_limit(u64::MAX)?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (broker, metrics) = (settings.broker()?, Rc::new(Metrics::new()));
    let listeners = http::listen(&settings)?;
    let hosts: Vec<_> = broker.access.hosts.iter().map(ToString::to_string).collect();
    for listener in &listeners {
        let purpose = if listener.serves_rpc { "listening" } else { "listening for probes" };
        tracing::info!(address = listener.address()?, broker = hosts.join(","), version = VERSION, "{purpose}");
    }
    let gateway = Rc::new(Gateway {
        upstreams: Upstreams::new(broker, &settings, metrics.clone()),
        sessions: RpcSessions::new(settings.max_sessions),
        workload: Workload::default(),
        metrics,
        settings,
    });
    spawn_local(sweep(gateway.clone()));
    let stop = async {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("stopping");
    };
    http::serve(listeners, &gateway, stop).await;
    gateway.sessions.clear();
    gateway.upstreams.close_all().await;
    tracing::info!("stopped");
    Ok(())
}

async fn sweep(gateway: Rc<Gateway>) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        gateway.sessions.sweep(Instant::now(), |upstream| upstream.has_ended());
        gateway.upstreams.sweep(Instant::now());
        buffers::sweep(Instant::now());
    }
}
