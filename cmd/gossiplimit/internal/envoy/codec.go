package envoy

import (
	"fmt"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// codec reads a call's strings as the bytes that they are. Envoy copies headers into
// them, and Go's protobuf refuses a string that is not UTF-8. Envoy admits a request
// whose call fails, so one such byte would take a client past every limit.
type codec struct{ encoding.CodecV2 }

// The numbers of the fields that hold strings, or lead to them.
const (
	callDomain        protowire.Number = 1
	callDescriptors   protowire.Number = 2
	descriptorEntries protowire.Number = 1
	entryKey          protowire.Number = 1
	entryValue        protowire.Number = 2
)

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	call, ok := v.(*rls.RateLimitRequest)
	if !ok {
		return c.CodecV2.Unmarshal(data, v)
	}
	return unmarshal(data.Materialize(), call, func(field protowire.Number, value []byte) (bool, error) {
		switch field {
		case callDomain:
			call.Domain = string(value)
		case callDescriptors:
			if len(call.Descriptors) > maxDescriptors {
				return true, nil // there are enough to refuse the call by
			}
			d := new(common.RateLimitDescriptor)
			call.Descriptors = append(call.Descriptors, d)
			return true, unmarshalDescriptor(value, d)
		}
		return field == callDomain, nil
	})
}

func unmarshalDescriptor(data []byte, d *common.RateLimitDescriptor) error {
	return unmarshal(data, d, func(field protowire.Number, value []byte) (bool, error) {
		if field != descriptorEntries {
			return false, nil
		}
		if len(d.Entries) == maxEntries {
			return true, fmt.Errorf("a descriptor has over %d entries", maxEntries)
		}
		e := new(common.RateLimitDescriptor_Entry)
		d.Entries = append(d.Entries, e)
		return true, unmarshalEntry(value, e)
	})
}

func unmarshalEntry(data []byte, e *common.RateLimitDescriptor_Entry) error {
	return unmarshal(data, e, func(field protowire.Number, value []byte) (bool, error) {
		switch field {
		case entryKey:
			e.Key = string(value)
		case entryValue:
			e.Value = string(value)
		}
		return field == entryKey || field == entryValue, nil
	})
}

// unmarshal offers take each field that has a length, and leaves the rest to protobuf.
func unmarshal(data []byte, into proto.Message, take func(protowire.Number, []byte) (taken bool, err error)) error {
	var rest []byte
	for len(data) > 0 {
		field, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			return protowire.ParseError(size)
		}
		taken := false
		if kind == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(data)
			value, _ := protowire.ConsumeBytes(data[tagSize:])
			var err error
			taken, err = take(field, value)
			if err != nil {
				return err
			}
		}
		if !taken {
			rest = append(rest, data[:size]...)
		}
		data = data[size:]
	}
	return proto.UnmarshalOptions{Merge: true, DiscardUnknown: true}.Unmarshal(rest, into)
}
