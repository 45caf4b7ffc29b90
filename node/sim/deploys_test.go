package sim

import "time"

// These are the steps of a service that change its policy.

// lapsesWithin is how soon a canary's policy ends after it, or a rollback is noticed.
const lapsesWithin = 20 * time.Second

func (s *service) setPolicy(*account) {
	s.inForce = s.newFile()
	s.afterCanary = s.standing
	s.tell("set %v", s.inForce)
	s.must(s.SetPolicy(s.dice.IntN(s.size), s.policyOf(s.inForce), ""))
}

// toggleCanary starts a node with a new file, or ends the one that runs.
func (s *service) toggleCanary(*account) {
	if s.canary != 0 {
		s.end(s.canary)
		s.canary, s.standing = 0, s.afterCanary
		s.pass(lapsesWithin)
		return
	}
	s.afterCanary, s.inForce = s.standing, s.newFile()
	s.inForce.renamed = s.dice.IntN(2) == 0
	s.lastFile = s.inForce
	if !s.inForce.renamed {
		s.earlier = append(s.earlier, s.inForce)
	}
	s.tell("a canary starts with %v", s.inForce)
	var err error
	s.canary, err = s.AddWith(Launch{Policy: s.policyOf(s.inForce)})
	s.must(err)
	s.pass(oneOf(s.dice, time.Second, time.Second, lapsesWithin))
}

func (s *service) end(number int) {
	if s.dice.IntN(2) == 0 {
		s.tell("kill %d", number)
		s.Crash(number)
	} else {
		s.tell("stop %d", number)
		s.Stop(number)
	}
}

// deploy replaces the nodes one by one. Their file is new, or a canary's, or rolled back.
func (s *service) deploy(*account) {
	r := s.dice
	if s.canary != 0 {
		s.toggleCanary(nil)
		s.compare()
	}
	next, keepState := oneOf(r, append([]file{s.newFile()}, s.earlier...)...), r.IntN(2) == 0
	if next == s.deployed {
		return
	}
	s.tell("deploy %v, state folders %v", next, keepState)
	for _, number := range r.Perm(s.size) {
		s.end(number)
		s.Run(synced)
		launch := Launch{Policy: s.policyOf(next)}
		if keepState {
			launch.Snapshot = s.Snapshot(number)
		}
		s.must(s.RestartWith(number, launch))
		s.Run(time.Second)
	}
	s.earlier, s.deployed = append(s.earlier, s.deployed), next
	if next != s.lastFile {
		s.standing = standing{next, next}
	}
	s.pass(lapsesWithin + crashWithin)
	s.warmCaches()
}
