package cli

import (
	"fmt"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/gossiplimit/gossiplimit/bucket"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// Amount writes an amount as a policy file would, for a rule's window.
func Amount(amount int64, rule bucket.Rule) string {
	switch {
	case rule.Algorithm == bucket.Concurrency:
		return fmt.Sprintf("%d at once", amount)
	case rule.CalendarMonth:
		return policy.PerMonth(amount).String()
	}
	return policy.Per(amount, rule.Window).String()
}

// Count writes a number of things, such as "1 limit" or "2,000 requests".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Commas(n) + " " + noun
}

// Commas writes a number with its thousands set apart.
func Commas(n int) string { return message.NewPrinter(language.English).Sprint(n) }
