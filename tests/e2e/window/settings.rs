use crate::support::{browser::*, *};

#[test]
fn the_settings_are_changed_and_a_token_is_shown_once() {
    let steward = Steward::with(&drain(FOLDER));
    let window = Window::open(&steward);
    window.resize(1024, 700);
    window.go("Settings");
    for (tab, shown) in [
        ("Store", "Import a file"),
        ("Network", "Save network"),
        ("Alerts", "Send a test"),
        ("Key", "Back up"),
        ("App", "Start at login"),
        ("Listener", "no tokens"),
    ] {
        window.click(tab);
        window.shows(shown);
        window.inspect(&format!("settings-{}", tab.to_lowercase()));
    }
    window.fill("Address", "nowhere");
    window.click("Save listener");
    window.shows("not an IP address");
    window.fill("Address", "127.0.0.1:5999");
    window.click("Save listener");
    window.shows("Saved.");
    assert_eq!(steward.json(&["config"])["listener"]["address"], "127.0.0.1:5999");

    window.click("New token");
    window.fill("Name", "monitor");
    window.click("Read the metrics");
    window.inspect("token");
    window.click("Create token");
    window.shows("never shown again");
    let token = window.script("return document.querySelector('[role=dialog] code').textContent");
    window.click("Close");
    window.drops(token.as_str().unwrap());
    steward.assert_nowhere_in_home(token.as_str().unwrap());
    window.click("Revoke");
    window.click("Revoke the token");
    window.shows("no tokens");

    steward.call(&["key", "init"]).ok();
    window.click("Key");
    window.click("Rotate");
    window.click("Rotate the key");
    window.shows("A new master key is in");
    assert_ne!(std::fs::read_to_string(steward.path("key")).unwrap().trim(), "ab".repeat(32));
}

#[test]
fn start_at_login_opens_the_same_home_in_the_tray() {
    let steward = Steward::with(&drain(FOLDER));
    steward.write(".config/.keep", "");
    let window = Window::open(&steward);
    window.go("Settings");
    window.click("App");
    window.toggle("Start at login");
    let entry = steward.path(".config/autostart/Steward.desktop");
    let home = format!("--hidden --home \"{}\"", steward.path("home").display());
    eventually("the entry is written", || std::fs::read_to_string(&entry).is_ok_and(|text| text.contains(&home)));
    eventually("it shows", || window.script("return document.querySelector('[role=switch]').ariaChecked") == "true");
    window.toggle("Start at login");
    eventually("the entry is removed", || !entry.exists());
}

#[test]
fn a_lost_key_is_reset_and_a_kept_hash_is_checked() {
    let receiver = crate::support::receiver::Receiver::start();
    let steward = receiver.steward("");
    std::fs::remove_file(steward.path("key")).unwrap();
    let window = Window::open(&steward);
    window.go("Settings");
    window.click("Key");
    window.click("Find or create");
    window.shows("master key is missing");
    window.click("Reset");
    window.click("Discard the secrets");
    window.shows("The master key is in the key file");
    assert!(steward.path("key").exists());

    window.go("Audit");
    window.click("Verify");
    window.shows("The chain is intact");
    window.fill("A hash from an earlier report or from a copy of the log", &"ab".repeat(32));
    window.click("Check that the chain holds it");
    window.shows("No entry has the hash");
    window.inspect("audit-hash");
}
