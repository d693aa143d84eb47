//! Gives the linker what it needs on Linux and on Windows.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // The pcap crate always asks the linker for -lpcap. An empty archive is enough for that,
        // because src/libpcap/forward.rs loads the library at run time.
        let folder = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
        fs::write(folder.join("libpcap.a"), "!<arch>\n")?;
        // A link argument, unlike a search path, is not passed on to programs that use the library.
        println!("cargo::rustc-link-arg=-L{}", folder.display());
    }
    if env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|environment| environment == "msvc") {
        // The main thread gets the 8 MiB of stack that it has on Unix, instead of 1 MiB.
        println!("cargo::rustc-link-arg-bins=/STACK:{}", 8 << 20);
    }
    Ok(())
}
