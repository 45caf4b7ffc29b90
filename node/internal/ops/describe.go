package ops

import (
	"encoding/hex"
	"strings"

	"github.com/gossiplimit/gossiplimit/node/internal/check"
)

// describe returns in words whom a counter counts, as far as operators may see it. A token, a
// header's value and an application's own key may be secrets, so they have only a digest. A
// client's name is not escaped. The counter need have no limit.
func describe(rules *check.Rules, c *check.Counter) string {
	keyed := rules.Keyed(c.Digest)
	digest := " #" + hex.EncodeToString(keyed[:4])
	// The digest may be of a list, or of a value that is no header's.
	other := c.Kind == check.KindValue && c.Limit != nil && c.Limit.Header == ""
	switch first := nameOrAddress(rules, c); {
	case other && first != "":
		return first + digest
	case other:
		return string(c.Limit.By) + digest
	case first != "":
		return first
	}
	switch c.Kind {
	case check.KindGlobal:
		return "everyone"
	case check.KindAddress:
		return "no address"
	case check.KindClient:
		return "key" + digest
	case check.KindToken:
		return "token" + digest
	default:
		return "header" + digest
	}
}

// nameOrAddress returns what a counter's first dimension counts, if that is no secret.
func nameOrAddress(rules *check.Rules, c *check.Counter) string {
	if c.Name != "" {
		return "client " + strings.ToValidUTF8(c.Name[:min(len(c.Name), check.MaxName)], "?")
	}
	if !c.Addr.IsValid() {
		return ""
	}
	group := rules.Group(c.Addr)
	if group.Addr().Is4() {
		return "address " + group.Addr().String()
	}
	return "address " + group.String()
}
