package node

import "github.com/gossiplimit/gossiplimit/node/internal/replica"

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
func (k ProblemKind) Advice() string { return replica.Advice(string(k)) }

func (n *Node) diagnose(f *figures) []Problem {
	problems := []Problem{}
	for _, p := range n.replica.Diagnose(f.Figures) {
		problems = append(problems, Problem{Kind: ProblemKind(p.Kind), Advice: p.Advice, Detail: p.Detail})
	}
	return problems
}

// ReportMistake is for an adapter that serves a request in spite of wrong input, so that
// a limit may not apply as it was meant to. It adds one to gossiplimit_mistakes_total
// for the kind, which should be a constant. It logs the advice as a warning, once for
// each of the kind's first 20 values. The value must not be a secret.
func (n *Node) ReportMistake(kind, value, advice string) {
	n.replica.Mistakes.Report(kind, value, advice)
}
