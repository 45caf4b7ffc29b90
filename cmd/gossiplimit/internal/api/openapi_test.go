package api

import (
	"encoding/json"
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

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"github.com/gossiplimit/gossiplimit/internal/jsonapi"
	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/policy"
)

var spec = func() gjson.Result {
	var tree map[string]any
	if err := yaml.Unmarshal(must(os.ReadFile("../../../../docs/openapi.yaml")), &tree); err != nil {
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

// conforms holds every answer in these tests to the description.
func conforms(t *testing.T, r *http.Request, w *httptest.ResponseRecorder) {
	t.Helper()
	operation := spec.Get("paths." + r.URL.Path + "." + strings.ToLower(r.Method))
	if !operation.Exists() {
		return
	}
	schema := follow(follow(operation.Get("responses." + strconv.Itoa(w.Code))).Get("content." + w.Header().Get("Content-Type") + ".schema"))
	if !schema.Exists() {
		t.Fatalf("%s has no response %d of type %q", r.URL.Path, w.Code, w.Header().Get("Content-Type"))
	}
	answer := gjson.Parse(w.Body.String())
	for _, name := range schema.Get("required").Array() {
		if !answer.Get(name.String()).Exists() {
			t.Errorf("%s lacks %s", answer, name)
		}
	}
	for _, name := range keys(answer) {
		if !schema.Get("properties." + name).Exists() {
			t.Errorf("%s has %s, which is not described", answer, name)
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
		"Finish": reflect.TypeFor[finishBody](), "Finished": reflect.TypeFor[finishAnswer](), "Error": reflect.TypeFor[jsonapi.Error](),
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
