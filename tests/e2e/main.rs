//! End-to-end tests: the real binaries against real servers, which `scripts/test` starts.

mod support;

mod alerts;
mod audit;
mod config;
mod connect;
mod contract;
mod delivery;
mod detectors;
mod faults;
mod folder;
mod help;
mod import;
mod keys;
mod limits;
mod listener;
mod pii_protocol;
mod postgres;
mod purge_embedded;
mod purge_postgres;
mod purge_properties;
mod redaction;
mod released_homes;
mod report;
mod retention;
mod s3;
mod schedule;
mod service;
mod sources;
mod status;
mod traces;
mod unattended;
mod vendors;
mod verify;
mod webhook;
mod window;
