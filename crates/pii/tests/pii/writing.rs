//! Scenarios 21 and 22: text as people and programs really write it.

use steward_pii::Entity::{self, *};

use crate::{assert_masks, detector};

const COMMON: [Entity; 9] =
    [EmailAddress, PhoneNumber, CreditCard, IpAddress, IbanCode, Url, Crypto, MedicalLicense, Vin];

#[track_caller]
fn assert_only(entity: Entity, marked: &[&str]) {
    assert_masks(&detector(&[&COMMON[..], &[UsSsn]].concat()), entity.id(), marked);
}

#[test]
fn email_addresses() {
    assert_only(
        EmailAddress,
        &[
            "👩‍👩‍👧 Grüße, é\u{301}:«ann@example.com»🎉",
            "联系«ann@example.com»谢谢",
            "<«Ann.O'Neil+news@Mail.Example.CO.UK»>;«bob@example.org»",
            "'«ann@example.com»', (mailto:«ann@example.com»?subject=x)",
            "Write to «ann@example.com».It is read daily...«bob@example.com».",
            "«zoë.müller@bücher.de», «иван@пример.рф»",
            "/signup?email=«ann%40example.com»&next=1",
            "«用户@example.com», «o’brien@example.com», «ann@example.com»-2024-01-05-12-30-00-final.csv",
            r"Hi\n«ann@example.com» \u003c«bob\u0040example.com»\u003e",
            "\x1b[32m«ann@example.com»\x1b[0m",
            "**«ann_lee@example.com»** |«a@b.co»|",
        ],
    );
}

#[test]
fn cards() {
    assert_only(
        CreditCard,
        &[
            "💳«4111 1111 1111 1111»✅",
            "card«4111111111111111»exp, cc_«4111111111111111»_x, Visa«4111-1111-1111-1111».",
            "«4111.1111.1111.1111», «4111_1111_1111_1111», «4111/1111/1111/1111»",
            "«4111\u{a0}1111\u{202f}1111\u{2009}1111», «4111–1111–1111–1111», «4111 - 1111 - 1111 - 1111»",
            "«4111  1111\t1111-1111», «4111\u{200b}1111\u{200b}1111\u{200b}1111»",
            "«4111 1111 1111 1111» 18/30, «4111111111111111» 110",
            "«4111 1111 1111 1111 110»",
            "card=«4111%201111%201111%201111»&again=«4111+1111+1111+1111» \x1b[1m«4111111111111111»\x1b[0m",
            "1,«378282246310005»,12.50",
            "LIKE '%«4012888888881881»%', card%3D«4012888888881881»",
        ],
    );
}

#[test]
fn phone_numbers() {
    assert_only(
        PhoneNumber,
        &[
            "📞«+1 (415) 555-0132»!",
            "tel:«+14155550132»;Tel«+49 30 123456»",
            "«415.555.0132», «415 555 0132», «4155550132», «1-800-555-0199», «(415)555‑0132»",
            "(«415-555-0132») or «415-555-0132 ext. 12»",
            "«+44 (0)20 7946 0958», «0049 30 123456», «030/12345678», «+33 1 42 68 53 00»",
            "«415-555-0132»/«415-555-0133»",
            "1001,«415-555-2671»,«4155552672»,2024-01-05,«(415) 555-2673» line1:«415-555-2674»",
            "\x1b[1;31m«415-555-2671»\x1b[0m «+1.4155552671» phone: «61234567»",
            "Room 12, «415-555-0132» 24 hours",
            "My mobile is «07700 900123». Please call «555-123-4567».",
            "电话«+86 138 0013 8000»谢谢",
        ],
    );
}

#[test]
fn every_spelling_of_an_ip_address_or_range() {
    let spellings = "2001:0db8:0000:0000:0000:ff00:0042:8329 2001:db8:0:0:0:ff00:42:8329 2001:DB8::FF00:42:8329 ::1 fe80:: \
        fe80::1%eth0 ::ffff:192.0.2.128 64:ff9b::192.0.2.33 0:0:0:0:0:ffff:192.0.2.1 2001:db8::/32 ::/0 fe80::abcd dead:beef::cafe \
        2001:db8:1:2:3:4:5:: ::2:3:4:5:6:7:8 fd00::a/128 10.0.0.0/8 192.168.001.010";
    for around in
        ["_", "é😀_.", "from _: refused", "(_)", "ip=_,", "addr:_", "source:_ x", "[_]:8080", "\"_\" x", "地址_。"]
    {
        let texts: Vec<_> = spellings.split(' ').map(|address| around.replace('_', &format!("«{address}»"))).collect();
        assert_masks(&detector(&COMMON), "IP_ADDRESS", &texts);
    }
    assert_only(
        IpAddress,
        &[
            "«10.0.0.1»:5432",
            "IP «203.0.113.9».443 > «10.0.0.1».51000: \x1b[32m«10.1.2.3»\x1b[0m",
            "«10.0.0.1»-«10.0.0.9»",
            "http://«10.0.0.1»/health",
            "«2001:db8::1».443 > «2001:db8::2».Done",
        ],
    );
}

#[test]
fn accounts_and_links() {
    assert_only(
        IbanCode,
        &[
            "IBAN:«DE89370400440532013000»BIC",
            "é «de89 3704 0044 0532 0130 00» ok",
            "«GB82-WEST-1234-5698-7654-32», «FR14\u{a0}2004\u{a0}1010\u{a0}0505\u{a0}0001\u{a0}3M02\u{a0}606».",
            "«BE68 5390 0754 7034» from me",
        ],
    );
    assert_only(UsSsn, &["SSN#«536-22-8145».", "🙂«536–22–8145», «536.22.8145»"]);
    assert_only(
        Url,
        &[
            "See «https://example.com/a_(b)?q=1#top». (Or «HTTP://EXAMPLE.COM:8080/x»)",
            "[docs](«https://example.com/docs»), 👉«www.example.de»!",
            "«postgres://app:secret@db.example.com:5432/app»",
        ],
    );
}

#[test]
fn timestamps_ids_hashes_file_names_and_code_stay() {
    let texts = [
        "2024-03-15T14:30:00.123Z 2024-03-15 14:30:00,123 +0100 [15/Mar/2024:14:30:00 +0000] 03/15/2024 2:30 PM 15.03.2024 14.30",
        "1710513000 1710513000123 1710513000123456 1710513000123456789 1710513000.123456 20240315 20240315143000 20240315-143000",
        "2024-03-15T14:30:00+05:30 2024-03-15T14:30:00.4155550132Z 2024/03/15 14:30 Fri Mar 15 14:30:00 2024 12:34:56:78",
        "41111111-1111-1111-8111-415555013200 550E8400-E29B-41D4-A716-446655440000 run_550e8400-e29b-41d4-a716-4155550132ab",
        "d41d8cd98f00b204e9800998ecf8427e 4111111111111111abcdef0123456789 sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08",
        "a1b2c3d 01ARZ3NDEKTSV4RRFFQ69G5FAV 43:51:43:a1:b5:fc:8b:b7:0a:3a:a9:b1:0f:66:73:a8 aa:bb:cc:dd:ee:ff iVBORw0KGgo+4155/AAAA==",
        "app.py README.md main.rs run.sh lib.so archive.zip notes.txt icon@2x.png src/index.ts IMG_20240315_143000.jpg",
        "report-2024-03-15.csv backup.tar.gz setup.cc script.pl main.tf docker-compose.yml clip.mov",
        "std::cout << a::b; Vec::<u8>::new(); items[::2]; a[1::2]; Face::add(); x::Int; value::text; ::before; Foo::Bar; db::add",
        "user.name = row.id + self.co + os.path.join(a.b); console.info(e.data); System.Net.Http; java.io.File; df.at[0]; list.at(1)",
        "@app.route('/') @types/node react@18.2.0 v1.2.3.4 1.2.3 10.0.19045.3803 Chrome/120.0.0.0 Safari/537.36",
        "at run (/app/src/index.js:415:5550) 3.14159265358979 0.4155550132 $1,234,567.89 1920x1080 37.7749295, -122.4194155",
    ];
    assert_masks(&detector(&COMMON), "", &texts);
}
