//! Installs PostgreSQL and pgvector from conda-forge into the cache folder.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use rattler::{
    install::{IndicatifReporter, Installer},
    package_cache::PackageCache,
};
use rattler_conda_types::{Channel, ChannelConfig, MatchSpec, ParseStrictness, Subdir};
use rattler_repodata_gateway::Gateway;
use rattler_solve::{SolverImpl, SolverTask, resolvo::Solver};
use rattler_virtual_packages::{VirtualPackage, VirtualPackageOverrides};

/// Returns the folder of PostgreSQL's programs. Once installed, this needs no network.
pub(crate) async fn programs(cache_dir: &Path, major: u32) -> Result<PathBuf> {
    let prefix = cache_dir.join(format!("postgresql-{major}"));
    let finished = prefix.join(".installed");
    if !finished.exists() {
        let lock = File::create(cache_dir.join("postgresql.lock"))?;
        let _lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;
        // Another process may have installed it while this one waited for the lock.
        if !finished.exists() {
            tracing::info!("Installing PostgreSQL {major} with pgvector into {}", prefix.display());
            install(cache_dir, &prefix, major).await.context(
                "cannot install PostgreSQL from conda-forge; \
                 without network access, set TEAMLORE_DATABASE_URL",
            )?;
            File::create(finished)?;
        }
    }
    Ok(prefix.join("bin"))
}

async fn install(cache_dir: &Path, prefix: &Path, major: u32) -> Result<()> {
    if prefix.exists() {
        fs::remove_dir_all(prefix).context("cannot remove an interrupted installation")?;
    }
    let downloads = tempfile::tempdir_in(cache_dir)?;
    let packages = PackageCache::new(downloads.path().join("packages"));
    let platform = Subdir::current().context("this platform has no PostgreSQL build")?;
    let channel =
        Channel::from_str("conda-forge", &ChannelConfig::default_with_root_dir(cache_dir.into()))?;
    let specs = [format!("postgresql {major}.*"), "pgvector >=0.8".into()]
        .iter()
        .map(|spec| MatchSpec::from_str(spec, ParseStrictness::Strict))
        .collect::<Result<Vec<_>, _>>()?;

    let index = Gateway::builder()
        .with_cache_dir(downloads.path().join("index"))
        .with_package_cache(packages.clone())
        .finish()
        .query([channel], [platform, Subdir::NoArch], specs.clone())
        .recursive(true)
        .await?;
    let machine = VirtualPackage::detect(&VirtualPackageOverrides::default(), None)?;
    let solution = Solver.solve(SolverTask {
        specs,
        virtual_packages: machine.into_iter().map(Into::into).collect(),
        ..SolverTask::from_iter(&index.repodata)
    })?;
    Installer::new()
        .with_package_cache(packages)
        .with_target_platform(platform)
        .with_reporter(IndicatifReporter::builder().finish())
        .install(prefix, solution.records)
        .await?;
    Ok(())
}
