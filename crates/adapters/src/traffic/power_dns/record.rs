//! The two LUA records of a zone. PowerDNS runs them, so they hold only parsed addresses, numbers,
//! and a URL that has no character that could end a string.

use std::fmt::Write;

use cellwise_api::{Duration, Group, PowerDns, Quarter, Subnet};
use cellwise_world::Setting;
use serde_json::{Value, json};

use crate::traffic::Table;

/// The longest string that a DNS record can hold.
const CHUNK: usize = 255;
/// What stands before each list of priorities.
const CALL: &str = "return pick({";

/// Answers with the enabled cell of the lowest priority that is up. Until any is known to be up,
/// as after a restart, every candidate comes back in order, and so the first is still the home.
///
/// PowerDNS 5 limits the instructions of one answer. Plain numbers are sorted outside Lua, so that
/// no order of priorities, and so no drain, needs more instructions than the starting one.
const PICK: &str = "local function pick(w) local l={} \
    for i=1,#w do w[i]=w[i]*64+i end table.sort(w) \
    for i=1,#w do if w[i]>64 then l[#l+1]={cells[w[i]%64]} end end \
    return ifurlup(url,l,{backupSelector='all'})[1] end";

/// The same function in records that older releases installed. The next write replaces it.
const OLD_PICK: &str = "local function pick(w) local l={} \
    for i,p in ipairs(w) do if p>0 then l[#l+1]={p,cells[i]} end end \
    table.sort(l,function(a,b) return a[1]<b[1] end) \
    for i,e in ipairs(l) do l[i]={e[2]} end \
    return ifurlup(url,l,{backupSelector='all'})[1] end";

/// One digit for each cell. A cell that is up is picked once, and one that is not comes back twice.
/// Both stand in one set, since PowerDNS 5.1 falls back to the first set alone.
const HEALTH: &str = "local s='' for _,a in ipairs(cells) do \
    s=s..(#ifurlup(url,{{a,a}},{backupSelector='all'})==1 and '1' or '0') end return s";

/// The name of the record that tells the cells' health.
pub(super) fn health_name(zone: &PowerDns) -> String {
    format!("_cellwise.{}.", zone.record)
}

/// The body of the PATCH that installs a zone's records with their starting routing.
pub fn power_dns_records(zone: &PowerDns) -> Value {
    let cells: Vec<_> = zone.cells.iter().map(|cell| cell.name.clone()).collect();
    patch(zone, &Table::starting(&cells), zone.ttl)
}

/// The body of the PATCH that routes by `table`. It renews the record of health too, because the
/// one that older releases installed finds every cell up on PowerDNS 5.1.
pub(super) fn patch(zone: &PowerDns, table: &Table, ttl: Duration) -> Value {
    let health = content("TXT", &format!("{} {HEALTH}", preamble(zone)));
    json!({"rrsets": [
        rrset(&format!("{}.", zone.record), ttl, &render(zone, table)),
        rrset(&health_name(zone), Duration::ZERO, &health),
    ]})
}

fn rrset(name: &str, ttl: Duration, content: &str) -> Value {
    json!({
        "name": name, "type": "LUA", "ttl": ttl.as_millis() / 1000, "changetype": "REPLACE",
        "records": [{"content": content, "disabled": false}],
    })
}

/// The table in a record, if the record is exactly what that table would be written as.
pub(super) fn parse(zone: &PowerDns, content: &str) -> Option<Table> {
    let text = words(content).collect::<Vec<_>>().join(" ").replacen(OLD_PICK, PICK, 1);
    let list = |call: &str| {
        let priorities = call.split_once("})")?.0.split(',').map(|number| {
            let number: i16 = number.parse().ok()?;
            Some(Setting { enabled: number > 0, priority: number.unsigned_abs() })
        });
        let cells = zone.cells.iter().map(|cell| cell.name.clone());
        cells.zip(priorities).map(|(cell, setting)| Some((cell, setting?))).collect::<Option<_>>()
    };
    let lists = groups(zone).zip(text.split(CALL).skip(1));
    let table = lists.map(|((group, _), call)| Some((group, list(call)?))).collect::<Option<_>>();
    table.map(Table).filter(|table| words(&render(zone, table)).eq(words(&text)))
}

/// A record's strings are split between words, so where they are split means nothing.
fn words(content: &str) -> impl Iterator<Item = &str> {
    content.split(['"', ' ']).filter(|word| !word.is_empty())
}

/// Each group with its blocks, `rest` last.
fn groups(zone: &PowerDns) -> impl Iterator<Item = (Group, &[Subnet])> {
    let quarters = zone.cells.iter().flat_map(|cell| {
        let group = |quarter| Group::Quarter(cell.name.clone(), quarter);
        Quarter::ALL.map(group).into_iter().zip(cell.quarters.iter().map(Vec::as_slice))
    });
    quarters.chain([(Group::Rest, &[][..])])
}

fn preamble(zone: &PowerDns) -> String {
    let addresses = quoted(zone.cells.iter().map(|cell| cell.address));
    format!(";local url= '{}' local cells={{{addresses}}}", zone.probe_url)
}

fn quoted(items: impl Iterator<Item = impl std::fmt::Display>) -> String {
    items.map(|item| format!("'{item}'")).collect::<Vec<_>>().join(", ")
}

fn render(zone: &PowerDns, table: &Table) -> String {
    let mut code = format!("{} {PICK}", preamble(zone));
    for (group, subnets) in groups(zone) {
        let settings = zone.cells.iter().filter_map(|cell| table.0.get(&group)?.get(&cell.name));
        let numbers = settings.map(|setting| {
            format!("{}{}", if setting.enabled { "" } else { "-" }, setting.priority)
        });
        let answer = format!("{CALL}{}}})", numbers.collect::<Vec<_>>().join(","));
        let subnets = quoted(subnets.iter());
        // Writing to a string cannot fail.
        let _ = match group {
            Group::Rest => write!(code, " {answer}"),
            Group::Quarter(..) => write!(code, " if netmask({{{subnets}}}) then {answer} end"),
        };
    }
    content(zone.record_type(), &code)
}

/// Lua as a record's content. PowerDNS 4 joins its strings with a space and PowerDNS 5 with nothing,
/// so each is split between words and ends in a space.
fn content(answer_type: &str, code: &str) -> String {
    let mut chunks: Vec<String> = Vec::new();
    for word in code.split_inclusive(' ') {
        match chunks.last_mut().filter(|chunk| chunk.len() + word.len() <= CHUNK) {
            Some(chunk) => chunk.push_str(word),
            None => chunks.push(word.into()),
        }
    }
    format!("{answer_type} \"{}\"", chunks.join("\" \""))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn zone(cells: u8) -> (PowerDns, Table) {
        let cell = |n: u8| {
            let quarters = [0, 1, 2, 3]
                .map(|q| [format!("10.{n}.{q}.0/24"), format!("2001:db8:{n}:{q}::/64")]);
            json!({"name": format!("az{n}"), "address": format!("192.0.2.{n}"), "quarters": quarters})
        };
        let zone: PowerDns = serde_json::from_value(json!({
            "url": "http://localhost", "secretRef": {"name": "key"}, "zone": "test",
            "record": "shop.test", "probeURL": format!("https://shop.test/{}", "a".repeat(182)),
            "cells": (1..=cells).map(cell).collect::<Vec<_>>(),
        }))
        .unwrap();
        let names: Vec<_> = zone.cells.iter().map(|cell| cell.name.clone()).collect();
        (zone, Table::starting(&names))
    }

    #[test]
    fn the_largest_record_reads_back_and_fits_its_strings() {
        let (zone, mut table) = zone(32);
        table
            .0
            .get_mut(&Group::Rest)
            .unwrap()
            .values_mut()
            .for_each(|setting| setting.enabled = false);
        let content = render(&zone, &table);
        assert_eq!(parse(&zone, &content), Some(table));
        assert!(content.split('"').all(|chunk| chunk.len() <= CHUNK));
        let strings: Vec<_> = content.split('"').skip(1).step_by(2).collect();
        assert!(words(&strings.concat()).eq(words(&strings.join(" "))));
    }

    #[test]
    fn a_record_that_differs_in_anything_but_priorities_is_not_ours() {
        let (zone, table) = zone(2);
        let content = render(&zone, &table);
        let disabled = parse(&zone, &content.replacen("{10,20}", "{-10,20}", 1)).unwrap();
        assert!(!disabled.0[&"az1-q1".parse().unwrap()][&zone.cells[0].name].enabled);
        for (old, new) in [
            ("10.1.0.0", "10.9.0.0"),
            ("w[i]>64", "w[i]>65"),
            ("{10,20}", "{10,20,30}"),
            ("192.0.2.2", "192.0.2.3"),
        ] {
            assert_eq!(parse(&zone, &content.replacen(old, new, 1)), None, "{new}");
        }
    }
}
