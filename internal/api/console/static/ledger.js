// The ledger: its newest checkpoint, and what is not yet under one.
import { badge, count, duration, empty, facts, figures, fill, h, heading, mono, notice, panel, when } from "./dom.js";

// Workers seal several times a second, so a longer wait than this means that none does.
const lateSeconds = 30;

function state(ledger) {
  const [origin, , root] = (ledger.checkpoint ?? "").split("\n");
  const late = ledger.sealing_lag_seconds > lateSeconds;
  return [
    heading("Ledger", late ? badge("unsealed", "behind") : badge("sealed", "up to date")),
    late && notice("warn", "Events are not being sealed. Is a worker with the setting ledger.key running?"),
    ledger.restarts > 0 && notice("warn", "An operator began a new log after a restore. The checkpoint names what was abandoned."),
    figures(
      ["Events under the checkpoint", count(ledger.size)],
      ["Not yet sealed", count(ledger.unsealed_events)],
      ["Oldest unsealed event", ledger.unsealed_events ? duration(ledger.sealing_lag_seconds * 1000) : "–"],
      ["Restarts of the log", ledger.restarts]),
    panel("Newest checkpoint", !ledger.checkpoint ? empty("No checkpoint has been signed yet.") : [
      facts({ Log: mono(origin), "Root hash": mono(root), Signed: when(ledger.signed_at) }),
      h("pre", { class: "terminal", tabindex: 0, "aria-label": "The signed note" }, ledger.checkpoint),
    ]),
    h("p", { class: "soft" }, "This page shows what the database holds. ", mono("audit verify"),
      " checks it against the public key, and against the checkpoints that are kept outside."),
  ];
}

export async function ledgerPage(page, session) {
  let shown;
  await session.keep(2000, async () => {
    const ledger = await session.get("audit/ledger");
    // Drawing it again would drop a selection of the note.
    if (shown !== (shown = JSON.stringify(ledger))) fill(page, state(ledger));
  });
}
