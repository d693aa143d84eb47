//! Lets the binary link on a Linux that has no libpcap. See src/libpcap/forward.rs.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // The pcap crate always asks the linker for -lpcap, and an empty archive is enough for that.
        let folder = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
        fs::write(folder.join("libpcap.a"), "!<arch>\n")?;
        // A link argument, unlike a search path, is not passed on to programs that use the library.
        println!("cargo::rustc-link-arg=-L{}", folder.display());
    }
    Ok(())
}
