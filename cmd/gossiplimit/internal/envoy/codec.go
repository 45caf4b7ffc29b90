package envoy

import (
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// codec reads a call's strings as the bytes that they are. Envoy copies headers into
// them, and Go's protobuf refuses a string that is not UTF-8. Envoy admits a request
// whose call fails, so one such byte would take a client past every limit.
type codec struct{ encoding.CodecV2 }

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	if call, ok := v.(*rls.RateLimitRequest); ok {
		return unmarshal(data.Materialize(), call.ProtoReflect())
	}
	return c.CodecV2.Unmarshal(data, v)
}

// unmarshal reads a message's strings and its lists of messages, which in a call are the
// descriptors and their entries. It leaves the other fields to protobuf.
func unmarshal(data []byte, into protoreflect.Message) error {
	var rest []byte
	for len(data) > 0 {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			return protowire.ParseError(size)
		}
		encoded, field := data[:size], into.Descriptor().Fields().ByNumber(number)
		data = data[size:]
		switch {
		case field == nil || kind != protowire.BytesType:
			rest = append(rest, encoded...)
		case field.Kind() == protoreflect.StringKind && !field.IsList():
			into.Set(field, protoreflect.ValueOfString(string(contents(encoded))))
		case field.Kind() == protoreflect.MessageKind && field.IsList():
			list := into.Mutable(field).List()
			if list.Len() > maxListed {
				continue // there are enough to refuse the call by
			}
			if err := unmarshal(contents(encoded), list.AppendMutable().Message()); err != nil {
				return err
			}
		default:
			rest = append(rest, encoded...)
		}
	}
	return proto.UnmarshalOptions{Merge: true, DiscardUnknown: true}.Unmarshal(rest, into.Interface())
}

// contents drops the tag and the length from a well-formed field.
func contents(field []byte) []byte {
	_, _, tagSize := protowire.ConsumeTag(field)
	value, _ := protowire.ConsumeBytes(field[tagSize:])
	return value
}
