package ops

import (
	"encoding/hex"
	"encoding/json"
	"strings"

	"github.com/gossiplimit/gossiplimit/node/internal/store"
)

// A notice that its receiver has yet to take is a document. So every member has it, and
// every snapshot, and it outlives the member that found it.
const (
	noticePrefix = "notice/"
	// maxShared is the room among the documents that the overrides leave. Further notices are
	// announced all the same, and are shared once there is room.
	maxShared = 1800
)

// shelf is the values of the notices' documents, by name. An empty one has been deleted.
type shelf map[string][]byte

func documentOf(key store.Key) string { return noticePrefix + hex.EncodeToString(key[:]) }

// readShelf returns the shelf, and queues the notices on it that are new to this member.
func (an *announcer) readShelf() shelf {
	all := make(shelf)
	for _, doc := range an.engine.Documents() {
		digits, isNotice := strings.CutPrefix(doc.Name, noticePrefix)
		key, _ := hex.DecodeString(digits)
		if !isNotice || len(key) != len(store.Key{}) {
			continue
		}
		all[doc.Name] = doc.Value
		var n storedNotice
		if len(doc.Value) > 0 && !an.has(store.Key(key)) && json.Unmarshal(doc.Value, &n) == nil {
			an.queue(&n)
		}
	}
	return all
}

// share gives a notice its document, if it has none and there is room.
func (an *announcer) share(now int64, a *Announcement, shelf shelf) {
	name := documentOf(a.Key)
	a.shared = a.shared || shelf[name] != nil
	if a.shared || len(shelf) >= maxShared {
		return
	}
	value, _ := json.Marshal(&a.storedNotice) // it has only strings, numbers and times of this age
	a.shared = an.engine.Put(now, name, value, a.Time.Add(giveUpAfter).UnixNano()) == nil
	shelf[name] = value
}

// unshare deletes a notice's document. That need not be remembered for long, since the
// notice's register says that it is done.
func (an *announcer) unshare(now int64, name string) {
	soon := an.engine.Time(now) + int64(forgetAfter)
	if an.engine.Put(now, name, nil, soon) == nil {
		an.engine.Forget(now, []string{name}, soon)
	}
}
