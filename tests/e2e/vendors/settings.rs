//! Settings that break a vendor's rule are refused before anything is sent.

use steward_engine::Time;

use super::*;

#[test]
fn a_wrong_setting_is_named_with_its_rule() {
    let long = |length| "a".repeat(length);
    let cases: [(&str, &[(&str, &str)]); 9] = [
        (
            "s3",
            &[
                ("bucket", "a..b"),
                ("bucket", "10.0.0.1"),
                ("region", "Ohio"),
                ("prefix", "a/../b"),
                ("prefix", &long(513)),
            ],
        ),
        ("gcs", &[("bucket", "Upper"), ("bucket", &long(64)), ("bucket", "a/b"), ("service_account_json", "{}")]),
        (
            "azure_blob",
            &[
                ("account_name", "a.test/"),
                ("container", "a--b"),
                ("account_key", "c2hvcnQ="),
                ("endpoint_suffix", "other.test"),
            ],
        ),
        (
            "bigquery",
            &[
                ("project_id", "1project"),
                ("project_id", "short"),
                ("dataset_id", "a-b"),
                ("table_id", "a/b"),
                ("table_id", "a$1"),
            ],
        ),
        (
            "snowflake",
            &[
                ("account", "other.test/"),
                ("account", "a.SnowflakeComputing.com"),
                ("user", "a b"),
                ("table", &long(256)),
                ("private_key", "none"),
            ],
        ),
        ("datadog", &[("site", "other.test"), ("service", &long(101)), ("tags", "a,1b"), ("api_key", "a\nb")]),
        (
            "splunk",
            &[
                ("url", "http://a.test"),
                ("url", "https://a.test/en-US/app"),
                ("url", "https://10.0.0.1"),
                ("token", "a\rb"),
            ],
        ),
        (
            "sentinel",
            &[
                ("endpoint", "https://a.ingest.monitor.azure.com.other.test"),
                ("endpoint", "https://other.test/.ingest.monitor.azure.com"),
                ("rule_id", "dcr-123"),
                ("stream_name", "Studio"),
                ("tenant_id", "common"),
                ("client_id", "app"),
            ],
        ),
        ("webhook", &[("signing_secret", "short"), ("signature_header", "Host"), ("bearer_token", "a\0b")]),
    ];
    for (kind, faults) in cases {
        let vendor = Vendor::start(kind);
        let steward = vendor.steward();
        let engine = steward.engine_at(Time::now());
        for (key, value) in faults {
            let mut draft = vendor.draft(&steward);
            draft.destination.values.insert((*key).into(), (*value).into());
            let error = runtime().block_on(engine.test_draft(draft)).expect_err(value);
            assert_eq!(error.field, Some(format!("destination.{key}")), "{error}");
            assert!(error.remedy.is_some(), "{error}");
        }
        assert!(vendor.internet.tunnels.lock().unwrap().is_empty());
    }
}

#[test]
fn bigquery_takes_a_domain_scoped_project_and_a_table_name_in_any_script() {
    let vendor = Vendor::start("bigquery");
    let steward = vendor.steward();
    vendor.point(
        &steward,
        &vendor.settings.replace("my-project", "example.com:my-project").replace("\"logs\"", "\"é 1\""),
    );
    steward.call(&["drain", "test", "logs"]).fails(1, &["Create the table"]);
    let asked = vendor.state().requests.pop().unwrap();
    assert_eq!(asked.uri(), "/bigquery/v2/projects/example.com%3Amy-project/datasets/studio/tables/%C3%A9%201");
}
