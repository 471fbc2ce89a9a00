//! Kubernetes resource quantities.

/// A quantity in thousandths, rounded up, which is how the API server stores one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Quantity(u128);

impl Quantity {
    /// Negative quantities, which no resource may have, and absurdly large ones are refused.
    pub fn parse(text: &str) -> Option<Self> {
        let Exact { is_negative: false, digits, tens } = Exact::parse(text)? else { return None };
        let tens = tens + 3;
        let factor = 10_u128.checked_pow(u32::try_from(tens.unsigned_abs()).ok()?)?;
        Some(Self(if tens < 0 { digits.div_ceil(factor) } else { digits.checked_mul(factor)? }))
    }

    pub fn is_zero(self) -> bool {
        self.0 == 0
    }
}

/// The value of a Kubernetes quantity such as `100m` or `1Gi`. A metric's may be negative.
#[expect(clippy::cast_precision_loss, reason = "the caller asks for a float")]
pub fn quantity_value(text: &str) -> Option<f64> {
    let Exact { is_negative, digits, tens } = Exact::parse(text)?;
    let magnitude = digits as f64 * 10_f64.powi(tens.try_into().ok()?);
    Some(if is_negative { -magnitude } else { magnitude })
}

/// A quantity before any rounding: `digits` times ten to the power of `tens`.
struct Exact {
    is_negative: bool,
    digits: u128,
    tens: i64,
}

impl Exact {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let is_negative = text.starts_with('-');
        let text = text.strip_prefix(['+', '-']).unwrap_or(text);
        let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        let (number, suffix) = text.split_at(end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        let (twos, tens) = powers(suffix)?;
        Some(Self {
            is_negative,
            digits: digits.checked_mul(1 << twos)?,
            tens: i64::from(tens) - i64::try_from(fraction.len()).ok()?,
        })
    }
}

/// The powers of two and of ten that a suffix stands for.
fn powers(suffix: &str) -> Option<(u32, i32)> {
    Some(match suffix {
        "n" => (0, -9),
        "u" => (0, -6),
        "m" => (0, -3),
        "" => (0, 0),
        "k" => (0, 3),
        "M" => (0, 6),
        "G" => (0, 9),
        "T" => (0, 12),
        "P" => (0, 15),
        "E" => (0, 18),
        "Ki" => (10, 0),
        "Mi" => (20, 0),
        "Gi" => (30, 0),
        "Ti" => (40, 0),
        "Pi" => (50, 0),
        "Ei" => (60, 0),
        _ => (0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_has_its_value() {
        let gibibyte = 1_073_741_824_000;
        for (text, thousandths) in [
            ("1Gi", gibibyte),
            ("1024Mi", gibibyte),
            (".5Gi", gibibyte / 2),
            ("1073741824", gibibyte),
            ("1G", 1_000_000_000_000),
            ("1e9", 1_000_000_000_000),
            ("1E", 10_u128.pow(21)),
            ("1E3", 1_000_000),
            ("+0.1", 100),
            ("100m", 100),
            ("1n", 1),
            ("0", 0),
        ] {
            assert_eq!(Quantity::parse(text), Some(Quantity(thousandths)), "{text}");
        }
    }

    #[test]
    fn a_metric_keeps_its_sign_and_what_is_below_a_thousandth() {
        for (text, value) in [("-1500m", -1.5), ("1u", 1e-6), ("1.5Ki", 1536.0), ("2e3", 2000.0)] {
            assert_eq!(quantity_value(text), Some(value), "{text}");
        }
    }

    #[test]
    fn other_text_is_no_quantity() {
        for text in ["", "Gi", "1GB", "1 Gi", "1K", "-1", "1.2.3", "1e", "1e2147483647", "1é"] {
            assert_eq!(Quantity::parse(text), None, "{text}");
        }
    }
}
