//! Checks the manual: runs its commands that read a file in captures/, and follows its links.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use regex::Regex;

use crate::support::running::BINARY;

struct Example {
    command: String,
    /// What a `console` block shows below the command.
    output: Option<String>,
}

/// Finds the commands in `sh` blocks, after `$` in `console` blocks, and between backticks.
fn examples_in(page: &str) -> Vec<Example> {
    let unshown = |command: &str| Example {
        command: command.into(),
        output: None,
    };
    let mut examples = Vec::new();
    for (index, part) in page.replace("\\\n", "").split("```").enumerate() {
        if index % 2 == 0 {
            let spans = part
                .lines()
                .flat_map(|line| line.split('`').skip(1).step_by(2));
            examples.extend(spans.map(|span| unshown(&span.replace(r"\|", "|"))));
        } else if let Some(block) = part.strip_prefix("sh\n") {
            examples.extend(block.lines().map(unshown));
        } else if let Some(block) = part.strip_prefix("console") {
            for session in block.split("\n$ ").skip(1) {
                let (command, output) = session.split_once('\n').unwrap_or((session, ""));
                examples.push(Example {
                    command: command.into(),
                    output: Some(output.into()),
                });
            }
        }
    }
    examples.retain(|Example { command, .. }| {
        command.starts_with("amqp-inspect ")
            && command.contains(" captures/")
            && !command.contains("--tui")
    });
    examples
}

/// The docs may wrap a paragraph at another width, so only the words are compared.
fn words(output: &str) -> String {
    output.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Returns whether a `console` block shows this output. A line of `...` stands for any lines.
fn shows(shown: &str, output: &str) -> bool {
    let lines: Vec<_> = shown.lines().collect();
    let parts: Vec<_> = lines
        .split(|line| *line == "...")
        .map(|part| regex::escape(&words(&part.join("\n"))))
        .collect();
    let pattern = Regex::new(&format!("^{}$", parts.join(".*"))).unwrap();
    pattern.is_match(&words(output))
}

#[test]
fn only_a_line_of_dots_excuses_missing_output() {
    assert!(shows("a\n...\nd", "a\nb\nc\nd\n"));
    assert!(!shows("a\nd", "a\nb\nd\n"));
    assert!(!shows("...\nb", "a\nb\nc\n"));
    assert!(!shows("...\nb\n...\na\n...", "a\nb\n"));
}

/// Runs an example in a folder of its own, and returns what is wrong with it.
fn check(example: &Example) -> Result<(), String> {
    let folder = tempfile::tempdir().unwrap();
    let captures = Path::new(env!("CARGO_MANIFEST_DIR")).join("captures");
    symlink(captures, folder.path().join("captures")).unwrap();

    // The tests do not require jq. Without it, only what comes before it is run.
    let has_jq = Command::new("jq").arg("--version").output().is_ok();
    let (command, expected) = match example.command.split_once("| jq") {
        Some((start, _)) if !has_jq => (start, None),
        _ => (example.command.as_str(), example.output.as_deref()),
    };
    let binaries = Path::new(BINARY).parent().unwrap().display();
    let run = Command::new("bash")
        .args(["-o", "pipefail", "-c", command])
        .current_dir(&folder)
        .env("PATH", format!("{binaries}:{}", env::var("PATH").unwrap()))
        .env_remove("COLUMNS")
        .env_remove("CLICOLOR_FORCE")
        .output()
        .unwrap();
    let output = String::from_utf8_lossy(&run.stdout);
    let errors = String::from_utf8_lossy(&run.stderr);

    let fails_its_gate = command.contains("--fail-on") && run.status.code() == Some(1);
    // Some samples hold broken bodies on purpose, and a filter on bodies says so.
    let warns = errors
        .lines()
        .any(|line| line.contains("warning:") && !line.contains("could not be decoded"));
    if !(run.status.success() || fails_its_gate) || warns {
        Err(format!("ends with {}: {errors}", run.status))
    } else if output.is_empty() && errors.is_empty() && !command.contains('>') {
        Err("prints nothing".into())
    } else if expected.is_some_and(|expected| !shows(expected, &output)) {
        Err(format!("prints something else:\n{output}"))
    } else {
        Ok(())
    }
}

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir("docs").unwrap().map(|it| it.unwrap().path());
    docs.filter(|path| path.extension().is_some_and(|it| it == "md"))
        .chain(["README.md".into(), "captures/README.md".into()])
        .collect()
}

#[test]
fn the_examples_work_and_print_what_the_docs_show() {
    let (mut shown, mut unshown, mut failures) = (0, 0, Vec::new());
    for page in pages() {
        for example in examples_in(&fs::read_to_string(&page).unwrap()) {
            match example.output {
                Some(_) => shown += 1,
                None => unshown += 1,
            }
            if let Err(problem) = check(&example) {
                failures.push(format!(
                    "{}: {}\n{problem}",
                    page.display(),
                    example.command
                ));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    assert!(
        shown >= 7 && unshown >= 20,
        "found only {shown} and {unshown}"
    );
}

/// Returns a page's text without its code blocks.
fn prose(page: &Path) -> String {
    let text = fs::read_to_string(page).unwrap();
    text.split("```").step_by(2).collect()
}

/// Returns whether GitHub gives this anchor to one of the page's headings.
fn has_anchor(page: &Path, anchor: &str) -> bool {
    let is_kept = |letter: &char| letter.is_alphanumeric() || " -_".contains(*letter);
    prose(page)
        .lines()
        .filter(|line| line.starts_with('#'))
        .any(|line| {
            let heading: String = line.chars().filter(is_kept).collect();
            heading.trim().to_lowercase().replace(' ', "-") == anchor
        })
}

#[test]
fn every_link_leads_to_a_file_and_its_heading() {
    // A link with a colon leads to the web, and is not followed.
    let link = Regex::new(r"\]\(([^):#]*)#?([^):]*)\)").unwrap();
    let (mut followed, mut broken) = (0, Vec::new());
    for page in pages() {
        let text = prose(&page);
        for (whole, [file, anchor]) in link.captures_iter(&text).map(|it| it.extract()) {
            let target = match file {
                "" => page.clone(),
                _ => page.with_file_name(file),
            };
            if !target.exists() || !(anchor.is_empty() || has_anchor(&target, anchor)) {
                broken.push(format!("{}: {whole}", page.display()));
            }
            followed += 1;
        }
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
    assert!(followed >= 100, "found only {followed} links");
}
