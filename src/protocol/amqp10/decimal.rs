//! Writes out the types `decimal32`, `decimal64` and `decimal128`.

/// With more places than this behind the point, an exponent is easier to read.
const MAX_PLAIN_PLACES: i32 = 40;

/// The parameters of one of IEEE 754's three decimal formats.
struct Format {
    exponent_bits: usize,
    exponent_bias: i32,
    /// The most digits that a coefficient may have.
    precision: u32,
}

impl Format {
    fn of_size(bytes: usize) -> Format {
        let (exponent_bits, exponent_bias, precision) = match bytes {
            4 => (8, 101, 7),
            8 => (10, 398, 16),
            _ => (14, 6176, 34),
        };
        Format {
            exponent_bits,
            exponent_bias,
            precision,
        }
    }
}

/// Writes out an IEEE 754 decimal with a binary integer coefficient. `bits` are its `size` bytes.
pub fn format_decimal(bits: u128, size: usize) -> String {
    let format = Format::of_size(size);
    let sign_position = size * 8 - 1;
    let sign = if bits >> sign_position == 1 { "-" } else { "" };

    // The five bits behind the sign say how the rest is laid out.
    let (stored_bits, implied_prefix) = match low_bits(bits >> (sign_position - 5), 5) {
        0b11111 => return "NaN".into(),
        0b11110 => return format!("{sign}Infinity"),
        // The exponent starts two bits later, and the coefficient with bits that are not stored.
        0b11000.. => (sign_position - format.exponent_bits - 2, 0b100),
        _ => (sign_position - format.exponent_bits, 0),
    };
    let exponent =
        low_bits(bits >> stored_bits, format.exponent_bits) as i32 - format.exponent_bias;
    let mut coefficient = (implied_prefix << stored_bits) | low_bits(bits, stored_bits);
    // The standard reads a coefficient with too many digits as zero.
    if coefficient >= 10u128.pow(format.precision) {
        coefficient = 0;
    }

    match -exponent {
        0 => format!("{sign}{coefficient}"),
        places @ 1..=MAX_PLAIN_PLACES => {
            let digits = format!("{coefficient:0width$}", width = places as usize + 1);
            let (whole, fraction) = digits.split_at(digits.len() - places as usize);
            format!("{sign}{whole}.{fraction}")
        }
        _ => format!("{sign}{coefficient}E{exponent:+}"),
    }
}

fn low_bits(value: u128, count: usize) -> u128 {
    value & ((1 << count) - 1)
}

#[cfg(test)]
mod tests {
    use super::format_decimal;

    #[test]
    fn decimals_of_every_form() {
        for (bits, text) in [
            (0x3180_013a_u32, "3.14"),
            (0xb100_0005, "-0.005"),
            (0x3280_0007, "7"),
            (0x3380_0007, "7E+2"),
            (0x0000_0001, "1E-101"),
            (0x6cb8_967f, "9999999"),
            (0x6cb8_9680, "0"),
            (0xf800_0000, "-Infinity"),
            (0x7c00_0000, "NaN"),
        ] {
            assert_eq!(format_decimal(bits.into(), 4), text);
        }
    }
}
