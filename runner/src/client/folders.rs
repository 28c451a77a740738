//! Chooses and makes a job's scratch and staging folders.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use mrexec_shared::layout::JobPaths;
use mrexec_shared::settings::Placement;
use mrexec_shared::spec::JobSpec;

use super::error::{Context, Result};
use super::inputs::resolve;
use super::plan::Output;
use crate::history::store::{self, Medium};
use crate::history::{JobRecord, Places};
use crate::machine;

pub fn choose(record: &JobRecord, spec: &JobSpec, output: &Output) -> Result<JobPaths> {
    let scratch = scratch(record, spec, output)?;
    let staging = beside(output, record, "").unwrap_or_else(|| scratch.with_added_extension("output"));
    Ok(JobPaths { record: record.dir().into(), scratch: scratch.into(), staging: staging.into() })
}

fn scratch(record: &JobRecord, spec: &JobSpec, output: &Output) -> Result<PathBuf> {
    let inside = |folder: PathBuf| folder.join(format!("_mrexec-{}", record.id()));
    if let Some(folder) = &spec.settings.scratch {
        return resolve(&spec.launch_dir.as_path().join(folder)).map(inside);
    }
    let chosen = if matches!(spec.settings.placement, Placement::Slurm(_)) {
        // Every node sees the output's folder, and a home folder often has a small quota.
        beside(output, record, ".scratch")
    } else if machine::is_local_disk(record.dir()) {
        None
    } else {
        let last_resort = || {
            beside(output, record, ".scratch").filter(|_| Medium::of(record.dir()) == Some(Medium::Memory))
        };
        machine::temp_folder_on_disk().map(inside).or_else(last_resort)
    };
    Ok(chosen.unwrap_or_else(|| record.dir().join("scratch")))
}

/// A hidden name, which no job's input listing picks up.
fn beside(output: &Output, record: &JobRecord, suffix: &str) -> Option<PathBuf> {
    Some(output.directory()?.with_file_name(format!(".mrexec-{}{suffix}", record.id())))
}

/// Notes the folders in the record, then makes those that are missing.
pub fn create(record: &JobRecord, paths: &JobPaths, output: &Output) -> Result<()> {
    let mut folders = record.places().map(|places| places.folders).unwrap_or_default();
    folders.retain(|folder| ![&paths.scratch, &paths.staging].contains(&folder));
    folders.extend([paths.scratch.clone(), paths.staging.clone()]);
    let places = Places { output: output.path.as_path().into(), folders };
    store::save(&record.places_path(), &[places]).context("write", record.places_path())?;
    store::private_dir(&paths.logs()).context("create", paths.logs())?;
    for (action, folder) in [("make scratch in", &paths.scratch), ("write the output in", &paths.staging)] {
        let parent = folder.as_path().parent().unwrap_or(Path::new("/"));
        fs::create_dir_all(parent).context(action, parent)?;
        make_own(folder.as_path()).context(action, parent)?;
    }
    Ok(())
}

/// After a clean or a reboot, anyone may have taken the name in a shared folder.
fn make_own(folder: &Path) -> std::io::Result<()> {
    store::new_private_dir(folder).or_else(|error| match fs::symlink_metadata(folder) {
        Ok(found) if found.is_dir() && found.uid() == nix::unistd::geteuid().as_raw() => Ok(()),
        _ => Err(error),
    })
}
