package api

// Problem is something that an operator should change.
type Problem struct {
	Kind ProblemKind `json:"kind"`
	// Advice is the kind's. Detail has this node's figures, and may be empty.
	Advice string `json:"advice"`
	Detail string `json:"detail,omitempty"`
}

// ProblemKind is the label of a problem in the metric gossiplimit_problem.
type ProblemKind string

// Advice says what is wrong and what to change. It is empty for an unknown kind.
func (k ProblemKind) Advice() string { return advice[k] }

var advice = map[ProblemKind]string{
	"alone": "The node has found no peer, so it admits the whole limit by itself. " +
		"Check -gossip-join, and that -cluster-name and -gossip-key-file match the peers'.",
	"members_missing": "There are fewer members than expected. Look for a partition or dead nodes, or lower -cluster-size.",
	"members_silent": "Some members do not answer, so their traffic is not counted here. " +
		"Open the gossip port to both UDP and TCP, and check -gossip-advertise.",
	"hold_too_short":  "Round trips to peers do not fit the hold, so floods can overshoot the bound. Raise -max-hold, or set it to auto.",
	"sync_lag":        "A peer is far behind on this node's counts. Look for packet loss or a starved CPU, or raise -sync-interval.",
	"clock_skew":      "Wall clocks disagree, which may misplace calendar boundaries. Check NTP.",
	"policies_differ": "Members run different policies. If that lasts, the log of the odd one says why it refused the cluster's.",
	"not_ready":       "The node is catching up, is stopping, or its seeds reject its -gossip-key-file or -cluster-name.",
	"table_full":      "The key table is nearly full, so new strangers share coarse local counters. Raise -max-keys if this is not a flood.",
	"bad_policy_file": "The policy file is refused, and the node cannot restart with it. Run gossiplimit check on the file of -policy.",
	"policy_refused": "This node cannot take the cluster's policy, and runs an older one. " +
		"Give it the same release and flags as its peers, or change the policy.",
	"policy_not_own": "The policy in force is not the node's own, as the API or another node's file changed it later. " +
		"Bring the file of -policy up to date, or send SIGHUP to put it in force.",
	"limit_not_in_policy": "The program names limits that the cluster's policy lacks, so this node takes them from its own. " +
		"Finish the deploy that renames them, or put them back in the policy.",
	"budget_not_kept": "There is a budget, a limit longer than a day, and a stop of every node would erase its usage. " +
		"Give -state-dsn-file or -state-dir, or accept the loss with -state-dir none.",
	"state_failing": "The state database cannot be read or written. Nothing is lost while a node runs, so mend it before they all stop.",
	"usage_incomplete": "Budgets may lack some usage from before the cluster last started. " +
		"Start the node with the newest -state-dir, or let the nodes reach their database; failing that, bill with care.",
	"plan_source_failing": "Plan lookups fail, so known clients keep their last plan and new ones get the default. Check the database.",
	"plan_lookups_missed": "In the last 5 minutes some requests went without their plan lookup, and were limited as if their tokens had no account. " +
		"Look for a slow plan source or a flood of made-up tokens, or raise -plan-lookups or -plan-wait.",
}
