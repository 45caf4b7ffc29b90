package transport_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gossiplimit/gossiplimit/transport"
)

// mailbox is a Handler that passes messages on.
type mailbox chan string

func (m mailbox) Receive(msg []byte)    { m <- string(msg) }
func (mailbox) Joined(transport.Member) {}
func (mailbox) Gone(transport.Member)   {}

func Example() {
	ctx, mail := context.Background(), make(mailbox, 1)
	start := func(id uint64, seeds ...string) *transport.Transport {
		t, err := transport.Start(ctx, transport.Config{ID: id, Bind: "127.0.0.1:0", Join: seeds}, mail)
		if err != nil {
			log.Fatal(err)
		}
		<-t.SeedsTried()
		return t
	}
	first := start(1)
	defer first.Close(ctx)
	second := start(2, first.Addr())
	defer second.Close(ctx)

	if err := second.SendReliable(1, []byte("hello")); err == nil {
		fmt.Println(len(second.Members()), "members:", <-mail)
	}
	// Output: 2 members: hello
}
