package node

import (
	"errors"
	"flag"
	"strconv"
	"strings"
	"time"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

// RegisterFlags adds the node's flags to fs. Fields that are already set become
// their defaults.
func (c *Config) RegisterFlags(fs *flag.FlagSet) { c.RegisterFlagsWithPrefix("", fs) }

// RegisterFlagsWithPrefix is RegisterFlags with prefix, such as "limiter.", before
// every name.
func (c *Config) RegisterFlagsWithPrefix(prefix string, fs *flag.FlagSet) {
	*c = c.withDefaults()
	text := func(p *string, name, usage string) { fs.StringVar(p, prefix+name, *p, usage) }
	number := func(p *int, name, usage string) { fs.IntVar(p, prefix+name, *p, usage) }
	duration := func(p *time.Duration, name, usage string) {
		fs.Var(&durationFlag{value: p}, prefix+name, usage)
	}

	fs.BoolVar(&c.Local, prefix+"local", c.Local, "run alone, with no gossip socket; with no policy, requests give their own limits")
	text(&c.PolicyFile, "policy", "the policy `file`, which is watched for changes")
	fs.BoolFunc(prefix+"call-site-limits", "in place of -"+prefix+"policy: requests give their own limits", c.setCallSiteLimits)
	text(&c.GossipBind, "gossip-bind", "UDP and TCP `address` for gossip")
	text(&c.GossipAdvertise, "gossip-advertise", "`address` at which peers reach this node, if not the bound one")
	fs.Var(&listFlag{values: &c.GossipJoin}, prefix+"gossip-join",
		"comma-separated `peers`; DNS names with many records work; may include this node")
	text(&c.GossipKeyFile, "gossip-key-file", "`file` of base64 keys, one a line; the first encrypts; needed off loopback")
	fs.BoolVar(&c.GossipInsecure, prefix+"gossip-insecure", c.GossipInsecure, "allow gossip off loopback with no key")
	text(&c.ClusterName, "cluster-name", "`name` that keeps clusters apart on one network")
	text(&c.Zone, "zone", "`name` of this node's availability zone, so that counts cross to each other zone only once")
	duration(&c.SyncInterval, "sync-interval", "`time` between sends of changed counters")
	fs.Var(&durationFlag{value: &c.MaxHold, takesZero: true, takesAuto: true}, prefix+"max-hold",
		"longest `time` a check waits for another node; 0 never waits, and auto follows the round trips")
	duration(&c.MaxAutoHold, "max-auto-hold", "longest `time` that -"+prefix+"max-hold auto may come to")
	duration(&c.StrictHold, "strict-hold", "longest `time` a strict limit's check waits, before it is refused")
	fs.TextVar(&c.OnPartition, prefix+"on-partition", c.OnPartition, "`mode` in a partition: local, share or deny")
	number(&c.ClusterSize, "cluster-size", "`number` of nodes there should be; 0 learns it")
	number(&c.MaxKeys, "max-keys", "`size` of the key table")
	text(&c.StateDir, "state-dir", "`folder` for snapshots, so that usage outlives a stop of every node; none accepts the loss of budgets")
	duration(&c.SnapshotInterval, "snapshot-interval", "longest `time` between snapshots, to the folder or the database")
	duration(&c.ReadyTimeout, "ready-timeout", "longest `time` to wait at start for more of a peer's counts, before being ready anyway")
	duration(&c.LeaveTimeout, "leave-timeout", "longest `time` to hand over counts and leave")
	duration(&c.ReceiptTTL, "receipt-ttl", "`time` after which the slots of a receipt that was not finished are freed")
	duration(&c.PlanTTL, "plan-ttl", "`age` at which a plan from a plan source is refreshed")
	number(&c.PlanLookups, "plan-lookups", "`number` of new tokens a second that a plan source may be asked about")
	fs.Var(&durationFlag{value: &c.PlanWait, takesZero: true}, prefix+"plan-wait", "longest `time` a check waits for the lookup of a new token; 0 never waits")
}

func (c *Config) setCallSiteLimits(text string) error {
	on, err := strconv.ParseBool(text)
	if on && c.Policy != nil && !c.Policy.CallSiteLimits {
		return errors.New("the program has a policy of its own")
	}
	if on && c.Policy == nil {
		c.Policy = &policy.Policy{CallSiteLimits: true}
	}
	return err
}

// durationFlag is a positive time. A typed 0 must not mean the default, as it does in a Config.
type durationFlag struct {
	value *time.Duration
	// These let "0" stand for NoHold, and "auto" for AutoHold.
	takesZero, takesAuto bool
}

func (f *durationFlag) String() string {
	switch {
	case f.value == nil:
		return ""
	case f.takesAuto && *f.value == AutoHold:
		return "auto"
	}
	return max(0, *f.value).String()
}

func (f *durationFlag) Set(text string) error {
	d, err := time.ParseDuration(text)
	switch {
	case f.takesAuto && strings.EqualFold(text, "auto"):
		d = AutoHold
	case err != nil:
		return errors.New("give a time with its unit, such as 200ms or 5s")
	case f.takesZero && d == 0:
		d = NoHold
	case d <= 0:
		return errors.New("give a positive time")
	}
	*f.value = d
	return nil
}

// listFlag is a comma-separated list. The flag replaces the default, and adds to
// itself when repeated.
type listFlag struct {
	values *[]string
	set    bool
}

func (f *listFlag) String() string {
	if f.values == nil {
		return ""
	}
	return strings.Join(*f.values, ",")
}

func (f *listFlag) Set(text string) error {
	if !f.set {
		*f.values, f.set = nil, true
	}
	*f.values = append(*f.values, strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })...)
	return nil
}
