package main

// vCenter reads a request against its WSDL. govmomi's types are generated from that, so they stand in for it.

import (
	"encoding/xml"
	"fmt"
	"reflect"
	"strings"

	"github.com/vmware/govmomi/vim25/types"
)

type element struct {
	XMLName  xml.Name
	Attrs    []xml.Attr `xml:",any,attr"`
	Children []element  `xml:",any"`
}

func (e element) attribute(space string) string {
	for _, each := range e.Attrs {
		if each.Name.Local == "type" && each.Name.Space == space {
			return each.Value
		}
	}
	return ""
}

func lookUp(name string) (reflect.Type, bool) {
	if kind, ok := types.TypeFunc()(name); ok {
		return kind, true
	}
	return types.TypeFunc()("pbm:" + name)
}

type field struct {
	name     string
	kind     reflect.Type
	required bool
}

func fieldsOf(kind reflect.Type) (fields []field) {
	for i := 0; i < kind.NumField(); i++ {
		each := kind.Field(i)
		tag := each.Tag.Get("xml")
		if each.Anonymous {
			fields = append(fields, fieldsOf(each.Type)...)
		} else {
			required := !strings.Contains(tag, "omitempty") && each.Type.Kind() != reflect.Ptr
			fields = append(fields, field{strings.Split(tag, ",")[0], each.Type, required})
		}
	}
	return fields
}

func conform(e element, kind reflect.Type, path string) error {
	for kind.Kind() == reflect.Ptr || kind.Kind() == reflect.Slice {
		kind = kind.Elem()
	}
	stated := e.attribute("http://www.w3.org/2001/XMLSchema-instance")
	if kind.Kind() == reflect.Interface {
		if kind.NumMethod() == 0 && strings.HasPrefix(stated, "xsd:") {
			return nil
		}
		// The simulator drops an element that states no type, where vCenter would take the base type.
		actual, known := lookUp(stated)
		if !known || !reflect.PtrTo(actual).Implements(kind) {
			return fmt.Errorf("%s: xsi:type %q is not a %s", path, stated, kind.Name())
		}
		kind = actual
	}
	isReference := kind == reflect.TypeOf(types.ManagedObjectReference{})
	if isReference && e.attribute("") == "" {
		return fmt.Errorf("%s: the reference has no type", path)
	}
	if isReference || kind.Kind() != reflect.Struct {
		if len(e.Children) > 0 {
			return fmt.Errorf("%s: elements in a simple value", path)
		}
		return nil
	}
	rest := e.Children
	for _, each := range fieldsOf(kind) {
		count := 0
		for len(rest) > 0 && rest[0].XMLName.Local == each.name && (count == 0 || each.kind.Kind() == reflect.Slice) {
			if err := conform(rest[0], each.kind, path+"."+each.name); err != nil {
				return err
			}
			rest, count = rest[1:], count+1
		}
		if count == 0 && each.required {
			return fmt.Errorf("%s: required element %s is missing or out of order", path, each.name)
		}
	}
	if len(rest) > 0 {
		return fmt.Errorf("%s: unexpected element %s", path, rest[0].XMLName.Local)
	}
	return nil
}

func validate(body []byte, namespace string) error {
	var envelope struct {
		Body struct {
			Call element `xml:",any"`
		} `xml:"http://schemas.xmlsoap.org/soap/envelope/ Body"`
	}
	if err := xml.Unmarshal(body, &envelope); err != nil {
		return err
	}
	call := envelope.Body.Call
	kind, known := lookUp(call.XMLName.Local)
	if !known || call.XMLName.Space != namespace {
		return fmt.Errorf("%s has no method %s", namespace, call.XMLName.Local)
	}
	return conform(call, kind, call.XMLName.Local)
}
