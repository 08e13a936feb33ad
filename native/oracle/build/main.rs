//! Reads the source of nnrp-core and nnrp-ffi, so that the oracle follows any release with no list
//! of structs, fields or checks kept by hand.

mod emit;
mod places;
mod source;
mod values;

use std::{env, error::Error, fs, path::PathBuf, process::Command};

use serde_json::{json, Value};

use source::Crate;

fn main() -> Result<(), Box<dyn Error>> {
    // Cargo runs this again when the pinned version changes.
    println!("cargo::rerun-if-changed=build");
    println!("cargo::rerun-if-changed=../Cargo.toml");
    let packages = packages()?;
    let read = |name: &str| -> Result<Crate, Box<dyn Error>> {
        let package = packages.iter().find(|package| package["name"] == name);
        let package = package.ok_or(format!("the workspace does not depend on {name}"))?;
        let text = |key: &str| package[key].as_str().unwrap_or_default();
        Crate::read(&PathBuf::from(text("manifest_path")).with_file_name("src"), text("version"))
    };
    let (core, ffi) = (read("nnrp-core")?, read("nnrp-ffi")?);

    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("declarations.json"), json!({"core": core, "ffi": ffi}).to_string())?;
    let (fields, layouts) = emit::layouts(&core);
    fs::write(out.join("fields.rs"), fields)?;
    fs::write(out.join("layouts.rs"), layouts)?;

    println!("cargo::rustc-check-cfg=cfg(has, values(any()))");
    let fields =
        core.structs.iter().flat_map(|s| s.fields.iter().map(|f| format!("{}.{}", s.name, f.name)));
    for name in fields.chain(core.functions.iter().map(|f| f.name.clone())) {
        println!("cargo::rustc-cfg=has={name:?}");
    }
    Ok(())
}

/// Asks Cargo where the dependencies' sources are, which it does not tell a build script.
fn packages() -> Result<Vec<Value>, Box<dyn Error>> {
    let output = Command::new(env::var("CARGO")?)
        .args(["metadata", "--format-version=1", "--locked", "--all-features", "--filter-platform"])
        .arg(env::var("TARGET")?)
        .output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    let mut metadata: Value = serde_json::from_slice(&output.stdout)?;
    Ok(serde_json::from_value(metadata["packages"].take())?)
}
