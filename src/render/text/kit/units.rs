//! Numbers as people read them. A `Span` formats itself.

use std::fmt::{self, Display};

use super::Text;
pub use crate::model::Count;
use crate::model::Span;

/// Writes a span as it would format itself. The short ones that fill a listing are written without
/// floating point, or `--show commands` would take 16% longer.
pub fn span(text: &mut Text, span: Span) -> &mut Text {
    match u32::try_from(span.0) {
        Ok(nanos @ 1..100_000) => text.put("0.").digits(3, (nanos + 500) / 1000).put(" ms"),
        Ok(nanos @ 100_000..100_000_000) => {
            let tenths = (nanos + 50_000) / 100_000;
            text.number(tenths / 10)
                .put(".")
                .digits(1, tenths % 10)
                .put(" ms")
        }
        _ => text.show(span),
    }
}

/// Writes a number as its [`Count`] would format itself.
pub fn count(text: &mut Text, number: u64) -> &mut Text {
    match number / 1000 {
        0 => text.number(number),
        thousands => count(text, thousands)
            .put(",")
            .digits(3, (number % 1000) as u32),
    }
}

/// The least and the greatest of some spans, as in `0.2–1.4 ms`.
pub struct Spread(pub Span, pub Span);

impl Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (least, most) = (self.0.to_string(), self.1.to_string());
        match least.split_once(' ') {
            _ if least == most => f.write_str(&most),
            Some((number, unit)) if most.split(' ').next_back() == Some(unit) => {
                write!(f, "{number}–{most}")
            }
            _ => write!(f, "{least}–{most}"),
        }
    }
}

/// A count and a noun, which gets an s unless the count is 1.
#[derive(Clone, Copy)]
pub struct Counted(pub u64, pub &'static str);

impl Display for Counted {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{} {}{}",
            Count(self.0),
            self.1,
            if self.0 == 1 { "" } else { "s" }
        )
    }
}

/// A number of bytes, exact up to 9,999.
#[derive(Clone, Copy)]
pub struct Size(pub u64);

impl Size {
    pub fn text(self) -> Text {
        let mut text = Text::new();
        if self.0 < 10_000 {
            count(&mut text, self.0).put(" B");
        } else {
            let power = self.0.ilog2() / 10;
            let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize];
            let scaled = self.0 as f64 / (1u64 << (10 * power)) as f64;
            text.show(format_args!("{scaled:.1} {unit}"));
        }
        text
    }
}

impl Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.text().marked())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fast_span_agrees_with_the_plain_one() {
        for it in [
            0,
            1,
            7_400,
            99_900,
            100_000,
            1_260_000,
            99_990_000,
            100_000_000,
            -5,
        ]
        .map(Span)
        {
            assert_eq!(
                Text::build(|text| span(text, it)),
                Text::build(|text| text.show(it))
            );
        }
    }

    #[test]
    fn numbers_are_grouped_and_scaled() {
        assert_eq!(
            [0, 999, 1000, 1_234_567].map(|it| Count(it).to_string()),
            ["0", "999", "1,000", "1,234,567"]
        );
        for it in [0, 999, 1000, 20_005, 1_000_067, u64::MAX] {
            assert_eq!(
                Text::build(|text| count(text, it)).plain(),
                Count(it).to_string()
            );
        }
        assert_eq!(
            [9999, 10_240, u64::MAX].map(|it| Size(it).to_string()),
            ["9,999 B", "10.0 KiB", "16.0 EiB"]
        );
    }
}
