package sim

// queue is a binary heap of events, by time and then by when they were added.
// container/heap would allocate for each event.
type queue struct {
	events []event
	added  uint64
}

type event struct {
	at    int64
	order uint64
	do    func()
}

func (e *event) before(o *event) bool { return e.at < o.at || e.at == o.at && e.order < o.order }

func (q *queue) push(at int64, do func()) {
	q.added++
	q.events = append(q.events, event{at: at, order: q.added, do: do})
	h := q.events
	for i := len(h) - 1; i > 0 && h[i].before(&h[(i-1)/2]); i = (i - 1) / 2 {
		h[i], h[(i-1)/2] = h[(i-1)/2], h[i]
	}
}

func (q *queue) pop() (at int64, do func()) {
	h, last := q.events, len(q.events)-1
	first := h[0]
	h[0], h[last] = h[last], event{}
	q.events = h[:last]
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && h[child+1].before(&h[child]) {
			child++
		}
		if !h[child].before(&h[i]) {
			break
		}
		h[i], h[child] = h[child], h[i]
	}
	return first.at, first.do
}

func (q *queue) dueBy(t int64) bool { return len(q.events) > 0 && q.events[0].at <= t }

func (q *queue) len() int { return len(q.events) }

// postpone delays every event alike, which keeps their order.
func (q *queue) postpone(d int64) {
	for i := range q.events {
		q.events[i].at += d
	}
}
