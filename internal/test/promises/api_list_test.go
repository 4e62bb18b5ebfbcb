package promises

import (
	"cmp"
	"fmt"
	"go/types"
	"reflect"
	"slices"
	"strings"
)

// valuePackages have types that programs compare and use as map keys.
var valuePackages = []string{"grant", "launcher", "esauth"}

// lister writes an API as lines, each of which is one thing that a program can
// rely on. So an addition adds lines, and only a break takes one away.
type lister struct {
	// aliases gives a type that has moved the name that programs know it by.
	aliases map[*types.TypeName]string
	lines   []string
}

// listAPI spells types as the earlier listing did, where an alias allows it.
func listAPI(public []*types.Package, earlier []string) []string {
	l := lister{aliases: map[*types.TypeName]string{}}
	isKnown := func(name string) bool {
		return slices.ContainsFunc(earlier, func(line string) bool { return strings.HasPrefix(line, "type "+name+" ") })
	}
	for _, object := range exported(public) {
		alias, isAlias := object.Type().(*types.Alias)
		target, isNamed := types.Unalias(object.Type()).(*types.Named)
		if !isAlias || alias.Obj() != object || !isNamed || !passesParameters(alias, target) {
			continue
		}
		pkg, current := target.Obj().Pkg(), l.name(target.Obj())
		isOurs := pkg != nil && strings.HasPrefix(pkg.Path(), module+"/")
		if isOurs && !isKnown(current) && (isInternal(current) || isKnown(qualified(object))) {
			l.aliases[target.Obj()] = qualified(object)
		}
	}
	for _, pkg := range public {
		l.add("package %s %s", shortPath(pkg), pkg.Name())
		for _, object := range exported([]*types.Package{pkg}) {
			l.addObject(object)
		}
	}
	return l.lines
}

// passesParameters reports whether an alias stands for all of a type, and not for one instance of it.
func passesParameters(alias *types.Alias, target *types.Named) bool {
	return slices.EqualFunc(slices.Collect(alias.TypeParams().TypeParams()), slices.Collect(target.TypeArgs().Types()),
		func(parameter *types.TypeParam, argument types.Type) bool { return argument == parameter })
}

func exported(public []*types.Package) (objects []types.Object) {
	for _, pkg := range public {
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				objects = append(objects, object)
			}
		}
	}
	return objects
}

func shortPath(pkg *types.Package) string { return strings.TrimPrefix(pkg.Path(), module+"/") }

func qualified(object types.Object) string {
	if object.Pkg() == nil {
		return object.Name()
	}
	return shortPath(object.Pkg()) + "." + object.Name()
}

func (l *lister) name(t *types.TypeName) string { return cmp.Or(l.aliases[t], qualified(t)) }

func (l *lister) add(format string, args ...any) {
	l.lines = append(l.lines, fmt.Sprintf(format, args...))
}

func (l *lister) addObject(object types.Object) {
	switch name := qualified(object); object := object.(type) {
	case *types.Const:
		l.add("const %s %s = %s", name, l.spell(object.Type()), object.Val().ExactString())
	case *types.Var:
		l.add("var %s %s", name, l.spell(object.Type()))
	case *types.Func:
		l.add("func %s%s", name, l.signature(object.Signature()))
	case *types.TypeName:
		if named, ok := types.Unalias(object.Type()).(*types.Named); ok && l.name(named.Obj()) == name {
			l.addType(name, named.Origin())
			if types.Comparable(named) && slices.Contains(valuePackages, shortPath(object.Pkg())) {
				l.add("comparable %s", name)
			}
		} else {
			l.add("type %s = %s", name, l.spell(object.Type()))
		}
	}
}

func (l *lister) addType(name string, named *types.Named) {
	head := strings.TrimSpace(name + " " + l.parameters(named.TypeParams()))
	if fields, ok := named.Underlying().(*types.Struct); ok {
		l.add("type %s struct", head)
		for i := range fields.NumFields() {
			if fields.Field(i).Exported() {
				l.add("field %s.%s", name, l.field(fields, i))
			}
		}
	} else {
		// An interface is one line, because a new method breaks those who implement it.
		l.add("type %s %s", head, l.spell(named.Underlying()))
	}
	onValue := types.NewMethodSet(named)
	for method := range onValue.Methods() {
		l.addMethod(name, method)
	}
	for method := range types.NewMethodSet(types.NewPointer(named)).Methods() {
		if onValue.Lookup(method.Obj().Pkg(), method.Obj().Name()) == nil {
			l.addMethod("*"+name, method)
		}
	}
}

func (l *lister) addMethod(receiver string, method *types.Selection) {
	if method.Obj().Exported() {
		l.add("method (%s) %s%s", receiver, method.Obj().Name(), l.signature(method.Type().(*types.Signature)))
	}
}

func (l *lister) field(s *types.Struct, i int) string {
	text := s.Field(i).Name() + " " + l.spell(s.Field(i).Type())
	if s.Field(i).Embedded() {
		text += " embedded"
	}
	if tag, ok := reflect.StructTag(s.Tag(i)).Lookup("json"); ok {
		text += fmt.Sprintf(" json:%q", tag)
	}
	return text
}

// spell differs from types.TypeString in seeing through aliases, and in leaving out the names of parameters.
func (l *lister) spell(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Basic:
		return types.Typ[t.Kind()].Name()
	case *types.Named:
		arguments := join(t.TypeArgs().Len(), func(i int) string { return l.spell(t.TypeArgs().At(i)) })
		return l.name(t.Obj()) + bracket(arguments)
	case *types.TypeParam:
		return fmt.Sprintf("T%d", t.Index())
	case *types.Pointer:
		return "*" + l.spell(t.Elem())
	case *types.Slice:
		return "[]" + l.spell(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), l.spell(t.Elem()))
	case *types.Map:
		return "map[" + l.spell(t.Key()) + "]" + l.spell(t.Elem())
	case *types.Chan:
		keywords := [...]string{types.SendRecv: "chan ", types.SendOnly: "chan<- ", types.RecvOnly: "<-chan "}
		return keywords[t.Dir()] + l.spell(t.Elem())
	case *types.Signature:
		return "func" + l.signature(t)
	case *types.Struct:
		return "struct{" + join(t.NumFields(), func(i int) string { return l.field(t, i) }) + "}"
	case *types.Interface:
		if t.IsMethodSet() {
			method := func(i int) string { return t.Method(i).Name() + l.signature(t.Method(i).Signature()) }
			return "interface{" + join(t.NumMethods(), method) + "}"
		}
	}
	return types.TypeString(t, shortPath)
}

func (l *lister) signature(s *types.Signature) string {
	parameters := join(s.Params().Len(), func(i int) string {
		text := l.spell(s.Params().At(i).Type())
		if s.Variadic() && i == s.Params().Len()-1 {
			return "..." + strings.TrimPrefix(text, "[]")
		}
		return text
	})
	results := join(s.Results().Len(), func(i int) string { return l.spell(s.Results().At(i).Type()) })
	if s.Results().Len() > 1 {
		results = "(" + results + ")"
	}
	return strings.TrimSpace(l.parameters(s.TypeParams()) + "(" + parameters + ") " + results)
}

func (l *lister) parameters(list *types.TypeParamList) string {
	parameter := func(i int) string { return l.spell(list.At(i)) + " " + l.spell(list.At(i).Constraint()) }
	return bracket(join(list.Len(), parameter))
}

func join(count int, item func(i int) string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = item(i)
	}
	return strings.Join(items, ", ")
}

func bracket(text string) string {
	if text == "" {
		return ""
	}
	return "[" + text + "]"
}
