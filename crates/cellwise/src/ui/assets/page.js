// Follows the server's snapshots, and lays out the page.

import { cells } from "./cells.js";
import { el, show, tag } from "./dom.js";
import { phase, preflight, summary, timeline } from "./release.js";
import { ago, badge, prose, spaced } from "./words.js";

/**
 * @typedef {object} Environment
 * @property {string} name
 * @property {?string} stateful
 * @property {{name: string, outOfService: ?{reason: string}}[]} cells
 * @property {{name: string, mode: string, min: ?number, max: ?number}[]} gates
 * @property {?{type: string, status: string, reason: string, message: string}[]} conditions
 * @property {?{uid: string}} claim
 * @property {?{name: string, commit: string}[]} records
 * @property {?import("./cells.js").DrainedCell[]} away
 * @property {?{zone: string, group: string, cell: string}[]} foreign
 */

/**
 * @typedef {object} Release
 * @property {string} name
 * @property {string} uid
 * @property {string} createdAt
 * @property {boolean} ended
 * @property {Record<string, any>} spec As in the API reference.
 * @property {Record<string, any>} status Likewise.
 */

/**
 * @typedef {object} Snapshot
 * @property {string} namespace
 * @property {{state: "Live" | "Loading" | "Lost", error?: string}} link
 * @property {string[]} unreadable
 * @property {Environment[]} environments
 * @property {Release[]} releases Newest first.
 */

/** @typedef {import("./dom.js").Child} Child */

/** Four of the server's heartbeats. */
const SILENCE_MS = 20_000;
const RETRY_MS = 2_000;

/** @type {Snapshot | undefined} */
let snapshot;
let disconnected = false;

/** Opens the stream, and another whenever it fails or falls silent. */
function connect() {
  const stream = new EventSource("events");
  let watchdog;
  const lose = () => {
    clearTimeout(watchdog);
    stream.close();
    disconnected = true;
    setTimeout(connect, RETRY_MS);
    draw();
  };
  const hear = () => {
    clearTimeout(watchdog);
    watchdog = setTimeout(lose, SILENCE_MS);
  };
  stream.addEventListener("error", lose);
  stream.addEventListener("alive", hear);
  stream.addEventListener("message", (event) => {
    hear();
    snapshot = JSON.parse(event.data);
    disconnected = false;
    draw();
  });
  hear();
}

/** @returns {string | undefined} Why what is shown may be out of date. */
function staleness() {
  if (disconnected) return "The connection to cellwise ui is lost. Is it still running?";
  if (snapshot?.link.state === "Lost") return `The cluster cannot be read: ${snapshot.link.error}.`;
}

/**
 * An Environment with its Releases. One that is only named by Releases has no `environment`.
 * @param {Snapshot} snapshot
 * @returns {{name: string, environment?: Environment, releases: Release[], holder?: Release}[]}
 */
function families({ environments, releases }) {
  const names = [...environments.map((it) => it.name), ...releases.map((it) => it.spec.environment)];
  return [...new Set(names)].map((name) => {
    const environment = environments.find((it) => it.name === name);
    const own = releases.filter((it) => it.spec.environment === name);
    const holder = own.find((it) => !it.ended && it.uid === environment?.claim?.uid);
    const rank = (it) => (it === holder ? 0 : it.ended ? 2 : 1);
    return { name, environment, holder, releases: own.sort((a, b) => rank(a) - rank(b)) };
  });
}

/**
 * @param {Record<string, string>} choice What the link selects.
 * @param {boolean} current
 * @param {...Child} children
 * @returns {HTMLElement}
 */
function link(choice, current, ...children) {
  return tag("a", { href: `#${new URLSearchParams(choice)}`, "aria-current": current && "true" }, children);
}

/**
 * @param {ReturnType<typeof families>[number]} family
 * @param {Release | undefined} shown
 * @returns {Child}
 */
function body({ name, environment, releases, holder }, shown) {
  const fault = environment?.conditions?.find((it) => it.type === "Ready" && it.status === "False");
  const choices = releases.map((it, index) =>
    // The first link names no Release, so that the page moves on to the next by itself.
    link(
      index ? { environment: name, release: it.name } : { environment: name },
      it === shown,
      el("strong", it.name),
      badge(phase(it)),
      el("small.muted", ago(it.status.completedAt ?? it.createdAt)),
    ),
  );
  return [
    el("div", fault && el("p.alert", el("strong", `${spaced(fault.reason)}: `), prose(fault.message))),
    shown ? summary(shown) : el("section.card", "No Release yet. Start one with ", el("code", `cellwise release ${name}`), "."),
    environment ? cells(environment, holder, shown) : el("section.card", `There is no Environment ${name}.`),
    shown &&
      el(
        "div.columns",
        timeline(shown),
        el("div", preflight(shown), tag("nav.card.releases", { "aria-label": "Releases" }, el("h3", "Releases"), choices)),
      ),
  ];
}

/** Brings the whole page up to date. */
function draw() {
  const stale = staleness();
  const loading = !snapshot || snapshot.link.state === "Loading";
  const all = loading ? [] : families(snapshot);
  const choice = new URLSearchParams(location.hash.slice(1));
  const family =
    all.find((it) => it.name === choice.get("environment")) ?? all.find((it) => it.holder) ?? all[0];
  const shown = family?.releases.find((it) => it.name === choice.get("release")) ?? family?.releases[0];
  const tabs = all.map((it) =>
    link({ environment: it.name }, it === family, el("strong", it.name), it.releases[0] && badge(phase(it.releases[0]))),
  );
  const state = stale ? badge("Failed", "Not live") : loading ? badge("Pending", "Connecting") : badge("Passed", "Live");
  const nothing = loading ? "Loading…" : `Namespace ${snapshot.namespace} has no Environment. Choose another with -n.`;

  document.title = shown && !stale ? `${shown.name}: ${spaced(phase(shown))} · cellwise` : "cellwise";
  document.body.classList.toggle("stale", Boolean(stale));
  show(
    document.getElementById("top"),
    el("h1", "cellwise"),
    tag("nav", { "aria-label": "Environments" }, tabs),
    el("p.muted", snapshot && `namespace ${snapshot.namespace}`),
    state,
  );
  show(
    document.getElementById("alerts"),
    stale && el("p.alert", el("strong", stale), " What you see may be out of date. Trying again…"),
    snapshot?.unreadable.map((it) => el("p.alert", it)),
  );
  show(document.getElementById("main"), family ? body(family, shown) : el("section.card", nothing));
}

addEventListener("hashchange", draw);
// Countdowns and ages move on between snapshots.
setInterval(draw, 1000);
connect();
draw();
