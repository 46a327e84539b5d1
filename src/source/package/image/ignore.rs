//! A `.dockerignore` file. Its patterns are not Git's: each is anchored at the top, and `!` can bring back a
//! file from a folder that is left out.

use fancy_regex::Regex;

use crate::model::template::SourceFile;

/// Each pattern with whether it leaves a file out. The last that matches decides.
#[derive(Default)]
pub struct IgnoreFile(Vec<(Regex, bool)>);

/// It matches a path, and all below that.
fn regex_of(pattern: &str) -> Result<Regex, fancy_regex::Error> {
    let steps: Vec<&str> = pattern.split('/').filter(|step| !["", "."].contains(step)).collect();
    let (pattern, mut regex, mut in_class) = (steps.join("/"), String::from("(?s)^"), false);
    let mut letters = pattern.chars().peekable();
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => regex += &fancy_regex::escape(&letters.next().unwrap_or('\\').to_string()),
            '[' | ']' if in_class == (letter == ']') => {
                in_class = !in_class;
                regex.push(letter);
            }
            '^' | '-' if in_class => regex.push(letter),
            '*' if !in_class && letters.next_if_eq(&'*').is_some() => {
                regex += if letters.next_if_eq(&'/').is_some() { "(.*/)?" } else { ".*" };
            }
            '*' if !in_class => regex += "[^/]*",
            '?' if !in_class => regex += "[^/]",
            other => regex += &fancy_regex::escape(&other.to_string()),
        }
    }
    Regex::new(&(regex + "(/|$)"))
}

impl IgnoreFile {
    pub fn parse(file: &SourceFile) -> Result<Self, String> {
        let lines =
            file.text.lines().enumerate().filter(|(_, it)| !it.starts_with('#') && !it.trim().is_empty());
        let rules = lines.map(|(at, line)| {
            let kept = line.trim().strip_prefix('!');
            let regex = regex_of(kept.unwrap_or(line).trim());
            Ok((
                regex.map_err(|_| format!("line {} of {} is no valid pattern", at + 1, file.name))?,
                kept.is_none(),
            ))
        });
        rules.collect::<Result<_, String>>().map(Self)
    }

    pub fn ignores(&self, path: &str) -> bool {
        let last = self.0.iter().rfind(|(regex, _)| regex.is_match(path).unwrap_or(false));
        last.is_some_and(|(_, ignores)| *ignores)
    }

    pub fn has_exceptions(&self) -> bool {
        self.0.iter().any(|(_, ignores)| !ignores)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_they_do_to_docker() {
        let text = "\u{feff}# notes\r\n*.md\r\n!README.md\r\n\r\n /build/ \r\n**/*.py[co]\r\n./tmp?\r\ndocs\r\n! docs/a+b\r\n";
        let file = IgnoreFile::parse(&SourceFile::decode("", text.as_bytes()).unwrap()).unwrap();
        for path in ["a.md", "build", "build/x/y", "a.pyc", "x/y/a.pyo", "tmp1", "docs/aab"] {
            assert!(file.ignores(path), "{path}");
        }
        for path in ["README.md", "x/a.md", "builder", "x/build", "a.py", "tmp", "docs/a+b", "# notes"] {
            assert!(!file.ignores(path), "{path}");
        }
        assert!(
            IgnoreFile::parse(&SourceFile::decode("f", b"a\n[b").unwrap())
                .is_err_and(|why| why.contains("line 2"))
        );
    }
}
