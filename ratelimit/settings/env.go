package settings

import (
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/caarlos0/env/v11"
)

// Kubernetes gives a pod these variables for each Service, under the Service's name, which is often
// the program's own.
var (
	serviceName    = regexp.MustCompile(`_(?:SERVICE_HOST|SERVICE_PORT(?:_\w+)?|PORT_\d+_(?:TCP|UDP|SCTP)(?:_\w+)?)$`)
	serviceAddress = regexp.MustCompile(`_PORT=(?:tcp|udp|sctp)://`)
)

// loadEnv parses one variable at a time, because the parser's errors name Go fields.
func loadEnv[T any](prefix string, into *T) error {
	fields, err := env.GetFieldParamsWithOptions(into, env.Options{Prefix: prefix})
	if err != nil {
		return err
	}
	for _, f := range fields {
		if f.HasDefaultValue || f.Required || f.NotEmpty { // each would act on the parse of every other variable
			return fmt.Errorf("%s: its tag sets a default or requires a value; put defaults in the struct, and checks in Validate", f.Key)
		}
	}
	variables := env.ToMap(os.Environ())
	var blank []string
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		value := strings.TrimSpace(variables[name])
		var err error
		switch {
		case !strings.HasPrefix(name, prefix) || serviceAddress.MatchString(name+"="+value):
		case value == "":
			blank = append(blank, name)
		case slices.ContainsFunc(fields, func(f env.FieldParams) bool { return f.Key == name }):
			err = env.ParseWithOptions(into, env.Options{Prefix: prefix, Environment: map[string]string{name: value}})
		case !serviceName.MatchString(name):
			err = ErrUnknown
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	for _, name := range blank {
		if leavesNoQuota(reflect.ValueOf(into), strings.TrimPrefix(name, prefix)) {
			return fmt.Errorf("%s: %w", name, errBlankQuota)
		}
	}
	return nil
}

// leavesNoQuota reports whether a variable's name, within the struct v, is that of a quota in a
// struct that has none set.
func leavesNoQuota(v reflect.Value, name string) bool {
	v = reflect.Indirect(v)
	if v.Kind() != reflect.Struct {
		return false
	}
	for field, part := range v.Fields() {
		own, _, _ := strings.Cut(field.Tag.Get("env"), ",")
		rest, within := strings.CutPrefix(name, field.Tag.Get("envPrefix"))
		switch {
		case !field.IsExported():
		case own == name:
			return indirect(part).Type() == quotaType && lacksQuotas(v)
		case within && leavesNoQuota(part, rest):
			return true
		}
	}
	return false
}
