//! Every type, by its public rule.

use steward_pii::{
    Detector,
    Entity::{self, *},
    Language,
};

use crate::{assert_masks, detector, masked};

/// Values that are masked, and look-alikes that are not, each with bars between them.
pub const VALUES: &[(Entity, &str, &str)] = &[
    (
        DateTime,
        "2024-03-15|2024-03-15T14:30:00Z|15/03/2024|5-May-2021|March 3rd, 1999|3 de mayo de 2020|5/21",
        "2024-13-45|1.2.3",
    ),
    (
        EmailAddress,
        "ann@example.com|a.b+c@mail.example.co.uk|ann@xn--bcher-kva.de|ann@example.xn--p1ai",
        "ann@example.invalid|ann@localhost",
    ),
    (
        PhoneNumber,
        "(415) 555-0132|+44 20 7946 0958|030 12345678|+55 11 98456-5666|052-534-5678|98765 43210",
        "111-111-1111|+999 123 4567",
    ),
    (
        CreditCard,
        "4111111111111111|3782 822463 10005|2223000048400011|4222222222222|4111111111111111110|411111111111111118",
        "4111111111111112|1748503543012",
    ),
    (IpAddress, "192.0.2.1|2001:db8::8a2e:370:7334", "192.0.2.256|192.0.2|std::cout"),
    (Url, "https://example.com/a?b=c|www.example.org|example.co.uk", "app.py|http://intranet"),
    (
        IbanCode,
        "GB82 WEST 1234 5698 7654 32|NO9386011117947|EG380019000500000000263180002|IQ98NBIQ850123456789012|LC55HEMM000100010012001200023015|\
         LY83002048000020100120361|SC18SSCB11010000000000001497USD|UA213223130000026007233566001|PK36SCBL0000001123456702",
        "GB82WEST12345698765433|DE8937040044053201300",
    ),
    (
        Crypto,
        "1BvBMSEYstWetqTFn5Au4m4GFg7xJaNVN2|3J98t1WpEZ73CNmQviecrnyiWrnqRhWNLy|bc1qar0srrr7xfkvy5l643lydnw9re59gtzzwf5mdq|\
         bc1p0xlxvlhemja6c4dqv22uapctqupfhlxm9h8z3k2e72q4k9hcz7vqzk5jj0",
        "1BvBMSEYstWetqTFn5Au4m4GFg7xJaNVN3|bc1qar0srrr7xfkvy5l643lydnw9re59gtzzwf5mdd",
    ),
    (MedicalLicense, "AB1234563|A91234563", "AB1234564"),
    (Vin, "1M8GDM9AXKP042788", "1M8GDM9A1KP042788|1M8GDM9AXKO042788"),
    (UsSsn, "536-22-8145|536 22 8145|536228145", "666-22-8145|536-00-8145|536-22 8145|111-11-1111|078-05-1120"),
    (UsPassport, "912803456|A12803456", "91280345"),
    (UsDriverLicense, "H12234567|1234567|12ABC34567", "12345|ABCDEFG"),
    (UsBankNumber, "12345678|12345678901234567", "1234567|123456789012345678"),
    (UsItin, "912-70-1234|912941234", "912-89-1234|812-70-1234"),
    (UkNhs, "943 476 5919|9434765919", "943 476 5918"),
    (UkNino, "AB 12 34 56 C|AB123456C", "AB123456E|GB123456C|DA123456C"),
    (EsNif, "12345678Z|12345678-Z|12.345.678-Z", "12345678A"),
    (EsNie, "X1234567L|X-1234567-L", "X1234567A"),
    (ItFiscalCode, "RSSMRA85T10A562S|RSSMRA85T10A562A", "RSSMRA85Z10A562S"),
    (ItDriverLicense, "MI1234567X|U1H00B000C", "MI123456X"),
    (ItVatCode, "00743110157|IT00743110157", "00743110158|00000000000"),
    (ItPassport, "YA1234567", "YA123456"),
    (ItIdentityCard, "AY1234567|1234567AB|CA12345AB", "CA1234AB"),
    (PlPesel, "44051401359|02270803624", "44051401358|44131401350"),
    (SgNricFin, "S1234567D", "S123456D"),
    (SgUen, "00192200M|197401143C|S16FC0121D", "00192200A|197401143A|S16FC0121A"),
    (AuAbn, "51 824 753 556", "51 824 753 557"),
    (AuAcn, "004 085 616|000 250 000", "004 085 617"),
    (AuTfn, "123 456 782", "123 456 783"),
    (AuMedicare, "2123 45670 1", "2123 45671 1"),
    (InPan, "ABCPD1234E", "understood in 2024"),
    (InAadhaar, "2341 2341 2346", "2341 2341 2347"),
    (InVehicleRegistration, "MH12AB1234|22BH1234AA|77CD12", "XX12AB1234"),
    (InVoter, "ABC1234567", "AB12345678"),
    (InPassport, "J8369854", "J0369854|J8369850"),
    (FiPersonalIdentityCode, "131052-308T|010594Y9032", "131052-308A|131352-308T"),
    (BrCpf, "529.982.247-25|52998224725", "529.982.247-26|111.111.111-11"),
    (BrCnpj, "11.222.333/0001-81|11222333000181|12.ABC.345/01DE-35", "11.222.333/0001-82"),
    (MacAddress, "00:1A:2B:3C:4D:5E", "00:1A:2B:3C:4D"),
];

#[test]
fn each_type_is_masked_in_any_case_and_only_in_its_own_languages() {
    let listed: Vec<_> = VALUES.iter().map(|(entity, ..)| *entity).collect();
    assert_eq!(listed, Vec::from_iter(Entity::ALL.iter().copied().filter(|entity| !entity.needs_model())));
    for (&(entity, valid, invalid), language) in VALUES.iter().flat_map(|row| Language::ALL.map(|own| (row, own))) {
        let spellings = valid.split('|').flat_map(|value| match entity {
            Crypto => vec![value.to_owned()],
            _ => vec![value.to_owned(), value.to_lowercase(), value.to_uppercase()],
        });
        let marked = spellings.map(|value| if entity.is_in(language) { format!("«{value}»") } else { value });
        let texts = marked.chain(invalid.split('|').map(String::from));
        let texts: Vec<_> = texts.flat_map(|text| [format!("Ünï 😀 it is {text}, thanks."), text]).collect();
        assert_masks(&Detector::new(&[entity], language, Vec::new(), None).unwrap(), entity.id(), &texts);
    }
}

#[test]
fn the_catalogue_is_grouped_and_filtered_by_language() {
    let count =
        |test: &dyn Fn(Entity) -> bool| Entity::ALL.iter().filter(|own| own.is_catalogued() && test(**own)).count();
    let groups = ["Common", "United States", "United Kingdom", "Other regions"];
    assert_eq!(groups.map(|group| count(&|entity| entity.group() == group)), [13, 5, 2, 22]);
    assert_eq!(Language::ALL.map(|language| count(&|entity| entity.is_in(language))), [31, 15, 18, 14, 14, 15]);
}

#[test]
fn of_overlapping_finds_the_outer_or_the_surer_one_stays() {
    let detector = detector(&[EmailAddress, Url, CreditCard, UsBankNumber, UsDriverLicense, IpAddress]);
    for (text, wanted) in [
        ("ann@example.com", "<EMAIL_ADDRESS>"),
        ("https://example.com/?card=4111111111111111", "<URL>"),
        ("see \"https://example.com/\"", "see <URL>"),
        ("4111111111111111", "<CREDIT_CARD>"),
        ("10.0.0.1  10.0.0.2, 10.0.0.3", "<IP_ADDRESS>, <IP_ADDRESS>"),
        ("4111 1111 1111 1111.ann@example.com", "<CREDIT_CARD><EMAIL_ADDRESS>"),
    ] {
        assert_eq!(masked(&detector, text), wanted);
    }
}

#[test]
fn a_type_that_needs_a_model_is_refused_without_one() {
    for entity in [Person, Location, Nrp] {
        assert!(Detector::new(&[entity], Language::English, Vec::new(), None).is_err());
    }
}
