package policy_test

import (
	"fmt"
	"log"

	"github.com/gossiplimit/gossiplimit/node/policy"
)

func Example() {
	p := policy.Policy{Limits: []policy.Limit{
		{Name: "api", By: policy.ByToken, Rate: policy.PerMinute(100)},
		{Name: "login", By: policy.ByIP, Rate: policy.PerMinute(5), Match: policy.Match{Paths: []string{"POST /login"}}},
	}}
	text, err := p.Marshal()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", text)
	// Output:
	// limits:
	//   - name: api
	//     by: token
	//     rate: 100/min
	//   - name: login
	//     match: {paths: [POST /login]}
	//     by: ip
	//     rate: 5/min
}

func ExampleParse() {
	_, err := policy.Parse([]byte("limits:\n  - name: api\n    rate: 1/M\n"))
	fmt.Println(err)
	// Output:
	// line 3: rate "1/M": "M" is ambiguous: write min or month; expected an amount and a window, such as 100/min, 17/30s or 1000/hour, or unlimited
}
