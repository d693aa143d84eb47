//! The rules of docs/architecture.md that can be read off the source.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| {
            if path.is_dir() {
                rust_files(&path)
            } else {
                vec![path]
            }
        })
        .filter(|path| !path.ends_with("tests.rs"))
        .collect()
}

/// Returns the lines of code in a folder that match `pattern`, each after its file's name.
/// Comments and unit tests are left out.
fn lines_matching(folder: &str, pattern: &str) -> Vec<String> {
    let pattern = Regex::new(pattern).unwrap();
    let files = rust_files(Path::new(folder));
    assert!(!files.is_empty(), "{folder} holds no source");
    let mut found = Vec::new();
    for file in files {
        let source = fs::read_to_string(&file).unwrap();
        let name = file.display().to_string().replace('\\', "/");
        let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let lines = code
            .lines()
            .map(str::trim)
            .filter(|line| !line.starts_with("//"));
        let matching = lines.filter(|line| pattern.is_match(line));
        found.extend(matching.map(|line| format!("{name}: {line}")));
    }
    found
}

#[test]
fn only_the_protocol_folder_names_a_protocol() {
    // The program's own name does not count, and neither does an amqps:// URL in a piece of advice.
    let names = r"(?i)amqp($|[^-_s]|[-_][^i])|openwire|metaq|mqtt|stomp|rabbitmq[-_]?stream";
    let (inside, outside): (Vec<_>, Vec<_>) = lines_matching("src", names)
        .into_iter()
        .partition(|line| line.starts_with("src/protocol/"));
    assert!(!inside.is_empty());
    // AMQP's encoding of values is a format of bodies, as CBOR is.
    let outside: Vec<_> = outside
        .iter()
        .filter(|line| !line.starts_with("src/content/mod.rs"))
        .collect();
    assert!(outside.is_empty(), "{outside:#?}");
}

#[test]
fn only_the_os_folder_knows_the_operating_system() {
    let signs = [
        r"\bunsafe\b",
        r"\bstd::os::",
        r"\b(libc|rustix|signal_hook|terminal_size|winapi_util|windows_sys)::",
        r"\bcfg(_attr|!)?\(.*\b(unix|windows|target_os|target_family)\b",
        r#""/(bin|dev|etc|proc|tmp)\b"#,
    ];
    let (inside, mut outside): (Vec<_>, Vec<_>) = lines_matching("src", &signs.join("|"))
        .into_iter()
        .partition(|line| line.starts_with("src/os/"));
    assert!(!inside.is_empty());
    // The binary has live capture only where there is a libpcap.
    outside.retain(|line| !line.starts_with("src/libpcap/") && !line.starts_with("src/main.rs"));
    assert!(outside.is_empty(), "{outside:#?}");
}

#[test]
fn data_flows_one_way() {
    let forbidden_imports = [
        (
            "model",
            "analysis|capture|filter|net|protocol|render|stream",
        ),
        ("net", "analysis|protocol|stream"),
        ("analysis", "filter|net|protocol|render|stream"),
        ("views", "analysis|protocol|render"),
        ("analysis/correlate", "analysis::connection"),
        (
            "analysis/findings",
            "analysis::connection|analysis::correlate",
        ),
    ];
    for (folder, modules) in forbidden_imports {
        let found = lines_matching(&format!("src/{folder}"), &format!(r"crate::({modules})\b"));
        assert!(found.is_empty(), "{found:#?}");
    }
}
