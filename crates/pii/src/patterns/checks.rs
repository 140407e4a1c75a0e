//! Each identifier's own rule, from its issuer's description.

use std::ops::{Deref, Range};

use super::groups::{DASH, PLUS};

/// Capitals and digits, with the kinds of the separators that stood between them.
#[derive(Clone, Copy)]
pub struct Code<'a> {
    pub text: &'a [u8],
    pub separators: u8,
}

impl Deref for Code<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.text
    }
}

impl Code<'_> {
    /// In a shape, `L` is a letter, `9` a digit and `A` either.
    pub fn is(self, shape: &str) -> bool {
        let fits = |(byte, class): (&u8, u8)| class == b'A' || byte.is_ascii_digit() == (class == b'9');
        self.len() == shape.len() && self.iter().zip(shape.bytes()).all(fits)
    }

    pub fn is_number(self) -> bool {
        self.iter().all(u8::is_ascii_digit)
    }

    pub fn digit(self, at: usize) -> u32 {
        u32::from(self[at] - b'0')
    }

    pub fn number(self, range: Range<usize>) -> u32 {
        range.fold(0, |number, at| number * 10 + self.digit(at))
    }

    pub fn weighted(self, weights: &[u32]) -> u32 {
        weights.iter().enumerate().map(|(at, weight)| weight * self.digit(at)).sum()
    }

    fn part(self, range: Range<usize>) -> Self {
        Self { text: &self.text[range], ..self }
    }

    fn is_one_digit(self) -> bool {
        self.iter().all(|&byte| byte == self[0])
    }

    fn passes_luhn(self) -> bool {
        const DOUBLED: [u32; 10] = [0, 2, 4, 6, 8, 1, 3, 5, 7, 9];
        let term = |at: usize| {
            if (self.len() - at).is_multiple_of(2) { DOUBLED[self.digit(at) as usize] } else { self.digit(at) }
        };
        self.is_number() && (0..self.len()).map(term).sum::<u32>() % 10 == 0
    }

    /// The lengths of its runs: letters, then digits, then letters, and so on.
    fn runs(self) -> [usize; 6] {
        let mut runs = [0; 6];
        for (run, index) in
            self.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).zip(usize::from(self[0].is_ascii_digit())..6)
        {
            runs[index] = run.len();
        }
        runs
    }
}

/// Issuers' ranges keep out times since 1970, dates and most ids, which start with 1 or 20.
pub fn card(code: Code<'_>) -> bool {
    code.is_number()
        && match (code.number(0..4), code.len()) {
            (prefix, 12) => matches!(prefix, 604 | 5018 | 5020 | 5038 | 5893 | 6304 | 6390 | 6759 | 6761..=6763),
            (1000..=1599 | 1800 | 2131, 15)
            | (2200..=2720 | 8100..=8171 | 9792, 16)
            | (2200..=2204 | 3000..=6999, _) => true,
            _ => false,
        }
        && code.passes_luhn()
}

pub fn dea(code: Code<'_>) -> bool {
    code.is("LA9999999")
        && (code[1].is_ascii_alphabetic() || code[1] == b'9')
        && code.part(2..8).weighted(&[1, 2, 1, 2, 1, 2]) % 10 == code.digit(8)
}

pub fn vin(code: Code<'_>) -> bool {
    let value =
        |byte: &u8| b"0123456789.ABCDEFGH..JKLMN.P.R..STUVWXYZ".iter().position(|own| own == byte).map(|at| at % 10);
    let terms = code
        .iter()
        .zip([8, 7, 6, 5, 4, 3, 2, 10, 0, 9, 8, 7, 6, 5, 4, 3, 2])
        .map(|(byte, weight)| Some(value(byte)? * weight));
    !code.is_number() && terms.sum::<Option<usize>>().is_some_and(|sum| b"0123456789X"[sum % 11] == code[8])
}

pub fn ssn(code: Code<'_>) -> bool {
    code.is_number()
        && code.separators.count_ones() <= 1
        && !matches!(code.number(0..3), 0 | 666)
        && code.number(3..5) * code.number(5..9) != 0
        && !code.is_one_digit()
        && !matches!(code.number(0..9), 78_051_120 | 123_456_789 | 987_654_320..=987_654_329)
}

/// The formats of the states, by their runs of letters and digits.
pub fn us_driver_license(code: Code<'_>) -> bool {
    matches!(
        code.runs(),
        [0, 6..=14 | 16, 0, ..]
            | [1, 3..=14 | 18, 0, ..]
            | [2, 3..=7, 0, ..]
            | [3, 6, 0, ..]
            | [1 | 2, 6, 1, 0, ..]
            | [0, 7 | 9, 1, 0, ..]
            | [0, 8, 2, 0, ..]
            | [0, 2, 3, 5, 0, _]
            | [0, 3, 2, 4, 0, _]
            | [1, 1, 1, 1, 1, 0]
    )
}

pub fn nino(code: Code<'_>) -> bool {
    code.is("LL999999L")
        && code[8] <= b'D'
        && !b"DFIQUV".contains(&code[0])
        && !b"DFIOQUV".contains(&code[1])
        && !matches!(&code[..2], b"BG" | b"GB" | b"KN" | b"NK" | b"NT" | b"TN" | b"ZZ")
}

fn has_spanish_letter(code: Code<'_>, number: u32) -> bool {
    code.last() == Some(&b"TRWAGMYFPDXBNJZSQVHLCKE"[number as usize % 23])
}

pub fn nif(code: Code<'_>) -> bool {
    (code.is("99999999L") || code.is("9999999L")) && has_spanish_letter(code, code.number(0..code.len() - 1))
}

pub fn nie(code: Code<'_>) -> bool {
    code.is("L9999999L")
        && code[0] >= b'X'
        && has_spanish_letter(code, u32::from(code[0] - b'X') * 10_000_000 + code.number(1..8))
}

/// Where two people would share a code, letters stand in for some of its digits.
pub fn fiscal_code(code: Code<'_>) -> bool {
    let is_numeral = |&at: &usize| b"0123456789LMNPQRSTUV".contains(&code[at]);
    code.is("LLLLLLAALAALAAAL")
        && b"ABCDEHLMPRST".contains(&code[8])
        && [6, 7, 9, 10, 12, 13, 14].iter().all(is_numeral)
}

pub fn it_driver_license(code: Code<'_>) -> bool {
    code.is("LL9999999L")
        || code.starts_with(b"U1") && code.is("L9AAAAAAAL") && !code[2..9].iter().any(|byte| b"AIOQV".contains(byte))
}

pub fn it_vat(code: Code<'_>) -> bool {
    let number = code.part(if code.starts_with(b"IT") { 2 } else { 0 }..code.len());
    number.len() == 11 && number.passes_luhn() && !number.is_one_digit()
}

fn is_date(day: u32, month: u32) -> bool {
    (1..=12).contains(&month)
        && (1..=[31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month as usize - 1]).contains(&day)
}

/// The month has twenty added for each century.
pub fn pesel(code: Code<'_>) -> bool {
    code.is_number()
        && is_date(code.number(4..6), code.number(2..4) % 20)
        && code.weighted(&[1, 3, 7, 9, 1, 3, 7, 9, 1, 3, 1]).is_multiple_of(10)
}

pub fn uen(code: Code<'_>) -> bool {
    const ALPHABET: &[u8] = b"ABCDEFGHJKLMNPQRSTUVWX0123456789";
    let ends_in = |letters: &[u8], sum: u32| code.last() == Some(&letters[sum as usize % 11]);
    if code.is("99999999L") {
        return ends_in(b"XMKECAWLJDB", code.weighted(&[10, 4, 9, 3, 8, 2, 7, 1]));
    }
    if code.is("999999999L") {
        return ends_in(b"ZKCMDNERGWH", code.weighted(&[10, 8, 6, 4, 9, 7, 5, 3, 1]));
    }
    let terms = code
        .iter()
        .zip([4, 3, 5, 3, 10, 2, 2, 5, 7])
        .map(|(byte, weight)| Some(ALPHABET.iter().position(|own| own == byte)? as u32 * weight));
    code.is("L99LL9999L")
        && b"RST".contains(&code[0])
        && terms.sum::<Option<u32>>().is_some_and(|sum| ends_in(ALPHABET, sum + 11 - 5))
}

/// Verhoeff's check multiplies symmetries of a pentagon, each digit permuted once more than the last.
pub fn aadhaar(code: Code<'_>) -> bool {
    const PERMUTED: [u32; 10] = [1, 5, 7, 6, 2, 8, 3, 0, 9, 4];
    let multiply =
        |a: u32, b: u32| (if a < 5 { a + b } else { a + 10 - b }) % 5 + if (a < 5) == (b < 5) { 0 } else { 5 };
    let digit = |place: usize| (0..place % 8).fold(code.digit(11 - place), |digit, _| PERMUTED[digit as usize]);
    code.is_number()
        && code[0] >= b'2'
        && !code.iter().eq(code.iter().rev())
        && (0..12).map(digit).fold(0, multiply) == 0
}

pub fn in_plate(code: Code<'_>) -> bool {
    const STATES: &str = "AN AP AR AS BR CG CH DD DL DN GA GJ HP HR JH JK KA KL LA LD MH ML MN MP MZ NL OD OR PB PY RJ SK TG TN TR TS UA UK UP WB";
    match code.runs() {
        [2, 1 | 2, 1..=3, 4, 0, _] => STATES.split(' ').any(|state| code.starts_with(state.as_bytes())),
        [0, 2, 2, 4, 1 | 2, 0] => &code[2..4] == b"BH",
        [0, mission @ 1..=3, 2, 1..=4, 0, _] => matches!(&code[mission..mission + 2], b"CD" | b"CC" | b"UN"),
        [1, 5, 0, ..] => code[0] == b'I',
        runs => matches!(runs, [1..=3, 4, 0, ..] | [0, 2, 1, 6, 1, 0]),
    }
}

/// The century's sign is a separator or a letter.
pub fn hetu(code: Code<'_>) -> bool {
    let has_sign = match code.separators {
        0 => code.is("999999L999A") && b"ABCDEFUVWXY".contains(&code[6]),
        sign => matches!(sign, DASH | PLUS) && code.is("999999999A"),
    };
    let number = || code.number(0..6) * 1000 + code.number(code.len() - 4..code.len() - 1);
    has_sign
        && is_date(code.number(0..2), code.number(2..4))
        && code.last() == Some(&b"0123456789ABCDEFHJKLMNPRSTUVWXY"[number() as usize % 31])
}

/// `weights` are those of the second check digit; the first uses all but the first of them.
fn has_brazilian_digits(code: Code<'_>, weights: &[u32]) -> bool {
    !code.is_one_digit()
        && [&weights[1..], weights]
            .iter()
            .all(|weights| code.weighted(weights) * 10 % 11 % 10 == code.digit(weights.len()))
}

pub fn cpf(code: Code<'_>) -> bool {
    code.is_number() && has_brazilian_digits(code, &[11, 10, 9, 8, 7, 6, 5, 4, 3, 2])
}

/// Since 2026 it may have letters, which count by their distance from the digit 0.
pub fn cnpj(code: Code<'_>) -> bool {
    code.is("AAAAAAAAAAAA99") && has_brazilian_digits(code, &[6, 5, 4, 3, 2, 9, 8, 7, 6, 5, 4, 3, 2])
}
