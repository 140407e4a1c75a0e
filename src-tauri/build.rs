//! Builds the window's pages, so that `cargo run` and `cargo install` need no step before them.

use std::{fs, process::Command};

fn main() {
    for input in ["ui/src", "ui/index.html", "ui/vite.config.ts", "ui/package-lock.json", "src-tauri/capabilities"] {
        println!("cargo::rerun-if-changed={input}");
    }
    let modified = |path| fs::metadata(path).and_then(|file| file.modified()).ok();
    if modified("ui/node_modules/.package-lock.json") < modified("ui/package-lock.json") {
        npm(&["ci", "--include=dev", "--no-audit", "--no-fund"]);
    }
    npm(&["run", "build"]);

    let attributes = tauri_build::Attributes::new().capabilities_path_pattern("src-tauri/capabilities/*.json");
    tauri_build::try_build(attributes).expect("tauri.conf.json and the capabilities are valid");
}

fn npm(arguments: &[&str]) {
    let status = Command::new(if cfg!(windows) { "npm.cmd" } else { "npm" })
        .args(arguments)
        .current_dir("ui")
        .status()
        .expect("building the window needs Node.js 22.13 or later; scripts/run installs it");
    assert!(status.success(), "`npm {}` failed", arguments.join(" "));
}
