package experiment

import (
	"path/filepath"
	"reflect"
)

// Relocate changes, in place, every path of the experiments and data entries that
// a struct holds. It is for one that has just been read back.
func Relocate(holder any, move func(path string) string) { relocate(reflect.ValueOf(holder), move) }

func relocate(value reflect.Value, move func(string) string) {
	switch value.Kind() {
	case reflect.Pointer:
		relocate(value.Elem(), move)
	case reflect.Slice:
		for i := range value.Len() {
			relocate(value.Index(i), move)
		}
	case reflect.Struct:
		for i := range value.NumField() {
			switch field, part := value.Type().Field(i), value.Field(i); {
			case !field.IsExported():
			case field.Tag.Get("path") == "":
				relocate(part, move)
			case filepath.IsAbs(part.String()):
				part.SetString(move(part.String()))
			}
		}
	default:
	}
}
