// Package settings reads limits from TOML and the environment, and reloads them on a live server.
//
// A program's settings are one struct of its own, whose fields have toml and env tags. Among them
// may be a [Limits] for each gate and an httplimit.SurfaceLimits for each surface, tagged with an
// envPrefix. [Load] fills the struct once, and a [Live] again on each SIGHUP or admin request.
package settings

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/caarlos0/env/v11"
)

// ErrUnknown is matched by the error for a key or variable that is no setting.
var ErrUnknown = errors.New("unknown setting")

// Source says where settings come from. The environment overrides the file.
type Source struct {
	// File is the path of a TOML file. Empty means none.
	File string
	// EnvPrefix, such as "MYAPP_", starts the name of each variable. Every variable with that prefix
	// must be a setting, and a blank one counts as unset. Empty means that none is read.
	EnvPrefix string
}

// Load fills in the struct, which holds the defaults, and then calls each Validate method in it,
// innermost first. An error names the setting, and may leave the struct half filled.
func Load[T any](from Source, into *T) error {
	if from.File != "" {
		if err := loadFile(from.File, into); err != nil {
			return fmt.Errorf("%s: %w", from.File, err)
		}
	}
	if from.EnvPrefix != "" {
		if err := loadEnv(from.EnvPrefix, into); err != nil {
			return err
		}
	}
	return validate(reflect.ValueOf(into).Elem(), "")
}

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
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		value := strings.TrimSpace(variables[name])
		if !strings.HasPrefix(name, prefix) || value == "" {
			continue
		}
		err := ErrUnknown
		if slices.ContainsFunc(fields, func(f env.FieldParams) bool { return f.Key == name }) {
			err = env.ParseWithOptions(into, env.Options{Prefix: prefix, Environment: map[string]string{name: value}})
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// validate checks v and what it holds. It passes over zero fields, which are unset.
func validate(v reflect.Value, path string) error {
	if path != "" && v.IsZero() {
		return nil
	}
	var errs []error
	within := func(name string, part reflect.Value) {
		errs = append(errs, validate(part, strings.TrimPrefix(path+"."+name, ".")))
	}
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Struct:
		for field, part := range v.Fields() {
			if field.IsExported() && keyOf(field) != "-" {
				within(keyOf(field), part)
			}
		}
	case reflect.Map, reflect.Slice:
		for key, part := range v.Seq2() {
			within(fmt.Sprint(key), part)
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	addressed := reflect.New(v.Type()) // so that a method on the pointer is found too
	addressed.Elem().Set(v)
	checked, ok := reflect.TypeAssert[interface{ Validate() error }](addressed)
	if !ok {
		return nil
	}
	err := checked.Validate()
	if err != nil && path != "" {
		return fmt.Errorf("%s: %w", path, err)
	}
	return err
}
