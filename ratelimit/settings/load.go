// Package settings reads limits from TOML and the environment, and reloads them on a live server.
//
// A program's settings are one struct of its own, whose fields have toml and env tags. Among them
// may be a [Limits] for each gate and an httplimit.SurfaceLimits for each surface, tagged with an
// envPrefix. [Load] fills the struct once, and a [Live] again on each SIGHUP or admin request.
package settings

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
)

// ErrUnknown is matched by the error for a key or variable that is no setting.
var ErrUnknown = errors.New("unknown setting")

// ErrEmptyFile is matched by the error of a reload that finds no key or table in the file, as it
// would while an editor or a deployment is writing it, unless that changes no setting.
var ErrEmptyFile = errors.New("the file is empty or has only comments; to go back to the defaults, keep a table's header in it")

// Source says where settings come from. The environment overrides the file.
type Source struct {
	// File is the path of a TOML file. Empty means none.
	File string
	// EnvPrefix, such as "MYAPP_", starts the name of each variable. Every variable with that prefix
	// must be a setting, or one that Kubernetes makes for a Service. A blank one counts as unset,
	// unless it names a quota whose struct then has none. Empty means that none is read.
	EnvPrefix string
}

// Load fills in the struct, which holds the defaults, and then calls each Validate method in it,
// innermost first. An error names the setting, and may leave the struct half filled.
func Load[T any](from Source, into *T) error { return load(from, into, nil) }

// load is a reload if it is given the settings in force.
func load[T any](from Source, into, inForce *T) error {
	var (
		blanks blankQuotas
		err    error
	)
	if from.File != "" {
		if blanks, err = loadFile(from.File, into, inForce); err != nil && !errors.Is(err, ErrEmptyFile) {
			return fmt.Errorf("%s: %w", from.File, err)
		}
	}
	if from.EnvPrefix != "" {
		if err := loadEnv(from.EnvPrefix, into); err != nil {
			return err
		}
	}
	if err != nil && !reflect.DeepEqual(into, inForce) { // a file that was empty all along loses nothing
		return fmt.Errorf("%s: %w", from.File, err)
	}
	settings := reflect.ValueOf(into).Elem()
	if err := blanks.check(settings); err != nil { // last, since a variable may fill one in
		return fmt.Errorf("%s: %w", from.File, err)
	}
	return validate(settings, "")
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
	v = reflect.Indirect(v)
	switch v.Kind() {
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
