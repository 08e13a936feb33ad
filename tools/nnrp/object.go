package main

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// object is a JSON object that is read strictly: no key goes unread or comes twice, and no number
// passes through a float.
type object struct {
	members map[string]json.RawMessage
	known   []string
}

// parseObject takes valid JSON.
func parseObject(text json.RawMessage) (*object, error) {
	tokens := json.NewDecoder(bytes.NewReader(text))
	if first, _ := tokens.Token(); first != json.Delim('{') {
		return nil, fmt.Errorf("want a JSON object, not %.40s", text)
	}
	o := &object{members: map[string]json.RawMessage{}}
	for tokens.More() {
		var value json.RawMessage
		key, err := tokens.Token()
		if err = errors.Join(err, tokens.Decode(&value)); err != nil {
			return nil, err
		}
		name, _ := key.(string)
		if o.has(name) {
			return nil, fmt.Errorf("%q is given twice", name)
		}
		if string(value) != "null" {
			o.members[name] = value
		}
	}
	return o, nil
}

func (o *object) has(name string) bool { return o.members[name] != nil }

// readFields writes the struct's fields that the object gives into its encoding.
func (o *object) readFields(layout *gen.Layout, data []byte) (err error) {
	for i, field := range layout.Fields {
		value := rawpacket.NewValue(layout, i)
		_, isBool := value.(*bool)
		if field.Bytes {
			value = new(hexBytes)
		} else if (isBool || field.Float) && json.Unmarshal(o.members[field.Name], value) != nil {
			value = new(uint64) // the bits of a boolean above 1, or of a float that JSON cannot hold
		}
		err = cmp.Or(err, o.readField(field, value, data))
	}
	return err
}

// readConstants is readFields for the constants and reserved ranges, which only a bad packet sets.
func (o *object) readConstants(layout *gen.Layout, data []byte) (err error) {
	for _, field := range layout.Fixed {
		var value any = new(uint64)
		if field.Width > 8 {
			value = new(hexBytes)
		}
		err = cmp.Or(err, o.readField(field, value, data))
	}
	return err
}

func (o *object) readField(field gen.LayoutField, value any, data []byte) error {
	if err := o.read(field.Name, value); err != nil || !o.has(field.Name) {
		return err
	}
	if err := rawpacket.PutValue(data, field, value); err != nil {
		return fmt.Errorf("%s: %w", field.Name, err)
	}
	return nil
}

// read sets what into points at, if the object has the key.
func (o *object) read(name string, into any) error {
	o.known = append(o.known, name)
	if !o.has(name) {
		return nil
	}
	if err := readValue(o.members[name], into); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// readValue lets a number be quoted, and an enum or a set of flags be a number.
func readValue(value json.RawMessage, into any) error {
	text := string(value)
	if value[0] == '"' {
		if err := json.Unmarshal(value, &text); err != nil {
			return err
		}
	}
	field := reflect.ValueOf(into).Elem()
	if !field.CanInt() && !field.CanUint() {
		return json.Unmarshal(value, into)
	}
	if named, ok := into.(encoding.TextUnmarshaler); ok {
		return named.UnmarshalText([]byte(text))
	}
	digits, base := strings.ToLower(strings.TrimSpace(text)), 10
	if hex, ok := strings.CutPrefix(digits, "0x"); ok {
		digits, base = hex, 16
	} else if len(digits) <= len("999999999999999.0") { // no float has rounded a number this short
		digits = strings.TrimSuffix(digits, ".0")
	}
	bits := field.Type().Bits()
	if n, err := strconv.ParseInt(digits, base, bits); err == nil && field.CanInt() {
		field.SetInt(n)
	} else if n, err := strconv.ParseUint(digits, base, bits); err == nil && field.CanUint() {
		field.SetUint(n)
	} else {
		return fmt.Errorf("%.40s is no whole number that fits in a %v", value, field.Kind())
	}
	return nil
}

func (o *object) checkAllRead() error {
	for _, name := range slices.Sorted(maps.Keys(o.members)) {
		if !slices.Contains(o.known, name) {
			return fmt.Errorf("unknown key %q: the keys here are [%s]", name, strings.Join(o.known, " "))
		}
	}
	return nil
}
