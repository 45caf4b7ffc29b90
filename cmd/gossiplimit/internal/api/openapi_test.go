package api

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"github.com/gossiplimit/gossiplimit/internal/jsonapi"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

const specFile = "../../../../docs/openapi.yaml"

var spec = func() gjson.Result {
	var tree map[string]any
	if err := yaml.Unmarshal(must(os.ReadFile(specFile)), &tree); err != nil {
		panic(err)
	}
	return gjson.ParseBytes(must(json.Marshal(tree)))
}()

// follow resolves a reference.
func follow(part gjson.Result) gjson.Result {
	if ref, ok := strings.CutPrefix(part.Get("$ref").String(), "#/"); ok {
		return spec.Get(strings.ReplaceAll(ref, "/", "."))
	}
	return part
}

func keys(object gjson.Result) []string { return slices.Sorted(maps.Keys(object.Map())) }

// described is the same file, as a validator reads it.
var described = must(openapi3.NewLoader().LoadFromFile(specFile))

const jsonMedia = "application/json"

func validate(schema *openapi3.Schema, text string) error {
	return schema.VisitJSON(gjson.Parse(text).Value())
}

// conforms holds every answer in these tests to the description.
func conforms(t *testing.T, r *http.Request, w *httptest.ResponseRecorder) {
	t.Helper()
	schema := described.Components.Schemas["Error"].Value
	if path := described.Paths.Value(r.URL.Path); path != nil && r.Method == http.MethodPost {
		response := path.Post.Responses.Status(w.Code)
		if response == nil {
			t.Fatalf("%s has no response %d", r.URL.Path, w.Code)
		}
		schema = response.Value.Content[jsonMedia].Schema.Value
	}
	if err := validate(schema, w.Body.String()); err != nil || w.Header().Get("Content-Type") != jsonMedia {
		t.Errorf("%s answers %q, as %s: %v", r.URL.Path, w.Body, w.Header().Get("Content-Type"), err)
	}
	for _, name := range keys(gjson.Parse(w.Body.String())) {
		if schema.Properties[name] == nil {
			t.Errorf("%s has %s, which is not described", w.Body, name)
		}
	}
}

// places returns a body for each field that a schema has, at any depth, with %s for its value.
func places(schema *openapi3.Schema) (bodies []string) {
	inner := maps.Clone(schema.Properties)
	if entry := schema.AdditionalProperties.Schema; entry != nil {
		inner = openapi3.Schemas{"tokens": entry}
	}
	for name, field := range inner {
		for _, value := range append(places(field.Value), "%s") {
			bodies = append(bodies, fmt.Sprintf(`{%q: %s}`, name, value))
		}
	}
	for _, choice := range schema.OneOf {
		bodies = append(bodies, places(choice.Value)...)
	}
	return bodies
}

// Texts are left out, since a schema cannot say which are a rate, an address or a name.
func TestTheServerTakesJustWhatIsDescribed(t *testing.T) {
	if err := described.Validate(t.Context()); err != nil {
		t.Fatal(err)
	}
	rate := start(t, "limits: [{name: tokens, rate: 1000000/hour, algorithm: token-bucket}]")
	slots := start(t, "limits: [{name: tokens, concurrency: 1000}]")
	receipt := rate.check(`{"client": "ann"}`, true).Receipt
	for path, item := range described.Paths.Map() {
		schema := item.Post.RequestBody.Value.Content[jsonMedia].Schema.Value
		for _, place := range places(schema) {
			if path == "/v1/finish" && !strings.Contains(place, "receipt") {
				place = fmt.Sprintf(`{"receipt": %q, %s`, receipt, place[1:])
			}
			for _, value := range []string{"null", "0", "1", "200", "-1", "1.5", "true", "[]"} {
				body := fmt.Sprintf(place, value)
				got := rate.post(path, body)
				if got.code != http.StatusOK && path != "/v1/finish" {
					got = slots.post(path, body)
				}
				if err := validate(schema, body); (err == nil) != (got.code == http.StatusOK) {
					t.Errorf("%s %s: the server says %d %s, and the description %.80v", path, body, got.code, got.Error, err)
				}
			}
		}
	}
}

func jsonType(t reflect.Type) string {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t == reflect.TypeFor[[]byte]() {
		return "string"
	}
	return map[reflect.Kind]string{
		reflect.String: "string", reflect.Bool: "boolean", reflect.Int: "integer", reflect.Int64: "integer",
		reflect.Float64: "number", reflect.Slice: "array", reflect.Map: "object", reflect.Struct: "object",
	}[t.Kind()]
}

func TestTheDescriptionHasTheCodesRoutesAndFields(t *testing.T) {
	if got, want := keys(spec.Get("paths")), slices.Sorted(maps.Keys(new(handler).routes())); !slices.Equal(got, want) {
		t.Errorf("the paths are %v, want %v", got, want)
	}
	for name, body := range map[string]reflect.Type{
		"Check": reflect.TypeFor[checkBody](), "Decision": reflect.TypeFor[checkAnswer](), "Headers": reflect.TypeFor[responseHeaders](),
		"Finish": reflect.TypeFor[finishBody](), "Finished": reflect.TypeFor[done](), "Error": reflect.TypeFor[jsonapi.Error](),
	} {
		got, want := map[string]string{}, map[string]string{}
		for key, property := range spec.Get("components.schemas." + name + ".properties").Map() {
			got[key] = follow(property).Get("type").String()
			if most := property.Get("maxItems").Int() + property.Get("maxProperties").Int(); most != 0 && most != maxEntries {
				t.Errorf("%s.%s has at most %d entries, want %d", name, key, most, maxEntries)
			}
		}
		for field := range body.Fields() {
			if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" && key != "-" {
				want[key] = jsonType(field.Type)
			}
		}
		if !maps.Equal(got, want) {
			t.Errorf("%s has %v, want %v", name, got, want)
		}
	}
	if !strings.Contains(spec.Get("info.description").String(), strconv.Itoa(jsonapi.MaxBody)) {
		t.Error("the description has another size of body")
	}
}

func TestTheDescriptionHasEveryTermAndReason(t *testing.T) {
	all := policy.Terms{
		Rate: policy.PerHour(1), Concurrency: 1, Burst: 1, Cost: 1, Priority: policy.PriorityLow,
		OnPartition: policy.PartitionDeny, Anchor: policy.AnchorOn(time.Now()),
	}
	got, want := keys(spec.Get("components.schemas.Terms.properties")), keys(gjson.ParseBytes(must(json.Marshal(all))))
	if !slices.Equal(got, want) || len(want) != reflect.TypeOf(all).NumField() {
		t.Errorf("terms have %v, want %v", got, want)
	}
	reasons := spec.Get("components.schemas.Decision.properties.reason.enum").Raw
	for r := node.ReasonAllowed; r.String() != "unknown"; r++ {
		if !strings.Contains(reasons, strconv.Quote(r.String())) && r.String() != "shadowed" {
			t.Errorf("the reason %v is not described", r)
		}
	}
}

func TestACheckTakesAllThatARequestHas(t *testing.T) {
	for field := range reflect.TypeFor[node.Request]().Fields() {
		if _, ok := reflect.TypeFor[checkBody]().FieldByName(field.Name); !ok {
			t.Errorf("a check lacks %s", field.Name)
		}
	}
}
