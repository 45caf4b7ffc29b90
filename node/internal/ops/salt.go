package ops

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/gossiplimit/gossiplimit/node/internal/gossip"
)

// The salt is the cluster's secret for check.Rules.Keyed. A replica that settles with none
// shares its own, as a document named by the time. The oldest wins, so that a node which has
// started alone changes no digest when it joins.
const saltPrefix = "salt/"

// ownSalt is made from a secret that has other uses too.
func ownSalt(secret []byte) []byte {
	sum := sha256.Sum256(append([]byte(saltPrefix), secret...))
	return sum[:]
}

// takeSalt is shown each document that has changed.
func (s *Settings) takeSalt(doc *gossip.Document) {
	if strings.HasPrefix(doc.Name, saltPrefix) && (s.saltName == "" || doc.Name <= s.saltName) {
		s.saltName = doc.Name
		s.Rules().SetSalt(doc.Value)
	}
}

// shareSalt gives the cluster a salt, unless it has one.
func (s *Settings) shareSalt(now int64) {
	if s.saltName == "" {
		s.saltName = fmt.Sprintf("%s%020d", saltPrefix, s.engine.Time(now))
		s.share(now, s.saltName, ownSalt(s.cfg.Secret[:]))
	}
}
