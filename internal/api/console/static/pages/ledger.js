// The ledger: its newest checkpoint, what is not yet under one, and its witnesses.
import { h } from "../lib/dom.js";
import { count, duration, visible } from "../lib/format.js";
import { badge, empty, facts, figures, heading, mono, notice, panel, when } from "../parts/basics.js";
import { table } from "../parts/table.js";
import { textView } from "../parts/viewer.js";

/** Workers seal several times a second, so a longer wait than this means that none does. */
const lateSeconds = 30;

/** @type {View} */
export function ledgerPage(page) {
  const { value: ledger, stale } = page.use("ledger", () => page.api.get("LedgerState", "audit/ledger"), { every: 2000 });
  if (!ledger) return heading(page, "Ledger");
  const [origin, , root] = (ledger.checkpoint ?? "").split("\n");
  const late = ledger.sealing_lag_seconds > lateSeconds;
  return [
    heading(page, "Ledger", stale ? badge("waiting", "not known") : late ? badge("unsealed", "behind") : badge("sealed", "up to date")),
    late && notice("warn", "Events are not being sealed. Is a worker with the setting ledger.key running?"),
    ledger.restarts > 0 && notice("warn", "An operator began a new log after a restore. The checkpoint names what was abandoned."),
    figures(
      ["Events under the checkpoint", count(ledger.size)],
      ["Not yet sealed", count(ledger.unsealed_events)],
      ["Oldest unsealed event", ledger.unsealed_events ? duration(ledger.sealing_lag_seconds * 1000) : "–"],
      ["Restarts of the log", ledger.restarts]),
    panel("Newest checkpoint", !ledger.checkpoint ? empty("No checkpoint has been signed yet.") : [
      facts({ Log: mono(origin), "Root hash": mono(root), Signed: when(ledger.signed_at) }),
      textView("The signed note", ledger.checkpoint),
    ]),
    panel("Witnesses", table(ledger.witnesses, {
      Witness: (w) => visible(w.name), State: (w) => badge(w.status), "Events cosigned": (w) => `${count(w.size)} of ${count(ledger.size)}`,
      "Last cosigned": (w) => when(w.cosigned_at) ?? "never", Key: (w) => mono(w.key),
    }, { none: "No witness cosigns this log. The setting ledger.witnesses adds them.", key: (w) => w.key })),
    h("p", { class: "soft" }, "This page shows what the database holds. ", mono("audit verify"), " checks it against the public key, and against the checkpoints that are kept outside."),
  ];
}
