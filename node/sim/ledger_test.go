package sim

import (
	"time"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

// ledger is one customer's spend, kept beside the cluster and with none of its code.
type ledger struct {
	client     string
	billingDay int
	sales      []*sale
}

// sale is one request.
type sale struct {
	at             time.Time
	node           int
	estimate, cost int64
	receipt        []byte
	finishedAt     time.Time // when its first finish was taken
	// forgiven is what resets have taken off it.
	forgiven int64
	// A node was killed before it could have sent the charge, or the finish.
	chargeInDoubt, finishInDoubt bool
}

func (l *ledger) terms() map[string]policy.Terms {
	subscribed := time.Date(2025, time.January, l.billingDay, 0, 0, 0, 0, time.UTC)
	return map[string]policy.Terms{"spend": {Anchor: policy.AnchorOn(subscribed)}}
}

func (l *ledger) request(estimate int64) node.Request {
	return node.Request{Client: l.client, Cost: estimate, Terms: l.terms()}
}

// period returns the dates of the month that holds a time.
func (l *ledger) period(t time.Time) (start, end time.Time) {
	begins := func(month time.Month) time.Time {
		last := time.Date(t.UTC().Year(), month+1, 0, 0, 0, 0, 0, time.UTC)
		return last.AddDate(0, 0, min(0, l.billingDay-last.Day()))
	}
	month := t.UTC().Month()
	if t.Before(begins(month)) {
		month--
	}
	return begins(month), begins(month + 1)
}

// total returns the least and the most that the month of a time may show. They differ only
// by what is in doubt.
func (l *ledger) total(t time.Time) (least, most int64) {
	for _, s := range l.salesIn(t) {
		low, high := s.charged(), s.charged()
		if s.finishInDoubt {
			low, high = min(s.estimate, s.cost), max(s.estimate, s.cost)
		}
		if s.chargeInDoubt {
			low = 0
		}
		least += max(0, low-s.forgiven)
		most += max(0, high-s.forgiven)
	}
	return least, most
}

func (l *ledger) salesIn(t time.Time) (sales []*sale) {
	start, end := l.period(t)
	for _, s := range l.sales {
		if !s.at.Before(start) && s.at.Before(end) {
			sales = append(sales, s)
		}
	}
	return sales
}

func (s *sale) charged() int64 {
	if s.finishedAt.IsZero() {
		return s.estimate
	}
	return s.cost
}

// reset forgives all that has been charged in the present month. What was missing then may
// still come, with its receipt.
func (l *ledger) reset(now time.Time) {
	for _, s := range l.salesIn(now) {
		switch {
		case s.chargeInDoubt || s.finishInDoubt:
			s.chargeInDoubt = true
		default:
			s.forgiven = max(s.forgiven, s.charged())
		}
	}
}
