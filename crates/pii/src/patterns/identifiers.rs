//! Identifiers that are letters and digits in groups, as one table.

use std::ops::{Range, RangeInclusive};

use super::{
    checks::{self, Code},
    continues_number, follows_word,
    groups::{COLON, DASH, DOT, PLUS, SLASH, SPACE, UNDERSCORE, separator},
    is_word_at, number_continues, run_around,
};
use crate::{
    Entity::{self, *},
    Span,
    entity::Entities,
};

/// No rule's identifier may have more letters and digits.
const LONGEST: usize = 19;
const USUAL: u8 = SPACE | DASH | DOT | UNDERSCORE;

struct Rule {
    entity: Entity,
    /// 1 where a checksum has passed.
    score: f64,
    /// Without the separators.
    lengths: RangeInclusive<usize>,
    /// After how many characters a separator may stand, and which.
    cuts: &'static [usize],
    separators: u8,
    check: fn(Code<'_>) -> bool,
}

const fn rule(
    entity: Entity,
    score: f64,
    lengths: RangeInclusive<usize>,
    cuts: &'static [usize],
    check: fn(Code<'_>) -> bool,
) -> Rule {
    Rule { entity, score, lengths, cuts, separators: USUAL, check }
}

const RULES: &[Rule] = &[
    Rule { separators: USUAL | SLASH | PLUS, ..rule(CreditCard, 1.0, 12..=19, &[4, 8, 10, 12, 16], checks::card) },
    rule(MedicalLicense, 1.0, 9..=9, &[], checks::dea),
    rule(Vin, 1.0, 17..=17, &[], checks::vin),
    rule(UsSsn, 0.5, 9..=9, &[3, 5], checks::ssn),
    rule(UsPassport, 0.05, 9..=9, &[], |code| code.is("999999999") || code.is("L99999999")),
    rule(UsDriverLicense, 0.01, 4..=19, &[], checks::us_driver_license),
    rule(UsBankNumber, 0.05, 8..=17, &[], |code| code.is_number()),
    rule(UsItin, 0.6, 9..=9, &[3, 5], |code| {
        code.is_number() && code[0] == b'9' && matches!(code.number(3..5), 50..=65 | 70..=88 | 90..=92 | 94..=99)
    }),
    rule(UkNhs, 1.0, 10..=10, &[3, 6], |code| {
        code.is_number() && code.weighted(&[10, 9, 8, 7, 6, 5, 4, 3, 2, 1]) % 11 == 0
    }),
    rule(UkNino, 0.5, 9..=9, &[2, 4, 6, 8], checks::nino),
    rule(EsNif, 1.0, 8..=9, &[1, 2, 4, 5, 7, 8], checks::nif),
    rule(EsNie, 1.0, 9..=9, &[1, 8], checks::nie),
    rule(ItFiscalCode, 0.8, 16..=16, &[3, 6, 11], checks::fiscal_code),
    rule(ItDriverLicense, 0.2, 10..=10, &[], checks::it_driver_license),
    rule(ItVatCode, 1.0, 11..=13, &[2, 3, 4, 6, 7, 8, 9, 10], checks::it_vat),
    rule(ItPassport, 0.01, 9..=9, &[], |code| code.is("LL9999999")),
    rule(ItIdentityCard, 0.02, 9..=9, &[2], |code| {
        ["LL9999999", "LL99999LL"].iter().any(|shape| code.is(shape)) || code.is("9999999LL") && code.separators == 0
    }),
    rule(PlPesel, 1.0, 11..=11, &[6], checks::pesel),
    rule(SgNricFin, 0.5, 9..=9, &[], |code| code.is("L9999999L")),
    rule(SgUen, 1.0, 9..=10, &[], checks::uen),
    rule(AuAbn, 1.0, 11..=11, &[2, 5, 8], |code| {
        code.is_number() && code[0] != b'0' && code.weighted(&[10, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19]) % 89 == 10
    }),
    rule(AuAcn, 1.0, 9..=9, &[3, 6], |code| code.is_number() && code.weighted(&[8, 7, 6, 5, 4, 3, 2, 1, 1]) % 10 == 0),
    rule(AuTfn, 1.0, 9..=9, &[3, 6], |code| code.is_number() && code.weighted(&[1, 4, 3, 7, 5, 8, 6, 9, 10]) % 11 == 0),
    rule(AuMedicare, 1.0, 10..=10, &[4, 9], |code| {
        code.is_number()
            && (b'2'..=b'6').contains(&code[0])
            && code.weighted(&[1, 3, 7, 9, 1, 3, 7, 9]) % 10 == code.digit(8)
    }),
    rule(InPan, 0.1, 10..=10, &[], |code| {
        !code.is_number() && code.windows(4).any(|four| four.iter().all(u8::is_ascii_digit))
    }),
    Rule { separators: USUAL | COLON, ..rule(InAadhaar, 1.0, 12..=12, &[4, 8], checks::aadhaar) },
    rule(InVehicleRegistration, 0.2, 4..=11, &[], checks::in_plate),
    rule(InVoter, 0.4, 10..=10, &[], |code| code.is("LLL9999999")),
    rule(InPassport, 0.1, 8..=8, &[], |code| code.is("L9999999") && code[1] != b'0' && code[7] != b'0'),
    Rule { separators: DASH | PLUS, ..rule(FiPersonalIdentityCode, 1.0, 10..=11, &[6], checks::hetu) },
    rule(BrCpf, 1.0, 11..=11, &[3, 6, 9], checks::cpf),
    Rule { separators: USUAL | SLASH, ..rule(BrCnpj, 1.0, 14..=14, &[2, 5, 8, 12], checks::cnpj) },
];

/// The chosen rules, as bits: those that take each length, and those that allow a separator there.
pub struct Identifiers {
    by_length: [u64; LONGEST + 1],
    by_cut: [u64; LONGEST + 1],
    card: u64,
}

impl Identifiers {
    pub fn new(entities: Entities) -> Self {
        let bits = |test: &dyn Fn(&Rule) -> bool| {
            RULES
                .iter()
                .zip(0..)
                .filter(|(rule, _)| entities.has(rule.entity) && test(rule))
                .map(|(_, index)| 1 << index)
                .sum()
        };
        Self {
            by_length: std::array::from_fn(|length| bits(&|rule| rule.lengths.contains(&length))),
            by_cut: std::array::from_fn(|cut| bits(&|rule| rule.cuts.contains(&cut))),
            card: bits(&|rule| rule.entity == CreditCard),
        }
    }

    pub fn find(&self, text: &str, word: Range<usize>, spans: &mut Vec<Span>) {
        let bytes = text.as_bytes();
        if word.len() <= LONGEST && !continues_number(bytes, word.start, b".") {
            self.from(text, word.start, u64::MAX, u8::is_ascii_alphanumeric, spans);
        }
        // Some start with a group of letters alone.
        let mut start = word.start;
        for _ in 0..2 {
            let Some(end) = start.checked_sub(1).filter(|&end| matches!(bytes[end], b' ' | b'-')) else { break };
            start = end - bytes[..end].iter().rev().take(7).take_while(|byte| byte.is_ascii_alphabetic()).count();
            if self.by_cut[end - start] & !self.card == 0 || follows_word(bytes, start) {
                break;
            }
            self.from(text, start, !self.card, u8::is_ascii_alphanumeric, spans);
        }
        // A card's checksum and length are proof enough even inside a word, unless that is a hash.
        let digits = bytes[word.clone()].iter().position(u8::is_ascii_digit).map(|at| word.start + at);
        if let Some(digits) = digits.filter(|_| self.card != 0 && word.len() <= 40) {
            let run = run_around(bytes, digits, u8::is_ascii_digit);
            let is_hash = || bytes[word.clone()].iter().all(u8::is_ascii_hexdigit);
            let goes_on = run.len() == 4 && run.end == word.end;
            if (goes_on || run.len() >= 13 && !is_hash())
                && bytes[run.end..word.end].iter().all(u8::is_ascii_alphabetic)
                && !continues_number(bytes, digits, b".")
            {
                let known = spans.last().filter(|span| span.range.start == digits && span.kind == CreditCard.id());
                if known.is_none() {
                    self.from(text, digits, self.card, u8::is_ascii_digit, spans);
                }
            }
        }
    }

    /// Reads one group after another, for as long as any of the `alive` rules allows that.
    fn from(&self, text: &str, start: usize, mut alive: u64, belongs: impl Fn(&u8) -> bool, spans: &mut Vec<Span>) {
        let (bytes, mut compact, mut length, mut end, mut separators) = (text.as_bytes(), [0; LONGEST], 0, start, 0);
        loop {
            let group_start = end;
            while let Some(byte) = bytes.get(end).filter(|byte| belongs(byte)) {
                let Some(slot) = compact.get_mut(length) else { return };
                (*slot, length, end) = (byte.to_ascii_uppercase(), length + 1, end + 1);
            }
            let mut fitting = if end == group_start { return } else { alive & self.by_length[length] };
            while fitting != 0 && !number_continues(bytes, end, b".") {
                let rule = &RULES[fitting.trailing_zeros() as usize];
                if separators & !rule.separators == 0 && (rule.check)(Code { text: &compact[..length], separators }) {
                    spans.push(Span::new(rule.entity, start..end, rule.score));
                    // What follows a whole card is its expiry date or its code.
                    if rule.entity == CreditCard && length == 16 && (separators == 0 || !is_word_at(bytes, end + 3)) {
                        alive &= !self.card;
                    }
                }
                fitting &= fitting - 1;
            }
            alive &= self.by_cut[length];
            match separator(text, end).filter(|_| alive != 0) {
                Some((kind, next)) if is_word_at(bytes, next) => (separators, end) = (separators | kind, next),
                _ => return,
            }
        }
    }
}
