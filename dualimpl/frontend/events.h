// clang crashes on a 0 in the initializer of an array of events. For such a source, events become pointers,
// and turn back at each builtin.
#ifdef __EVENTS_AS_POINTERS
typedef event_t __opaque_event;
typedef private struct __event *__event_pointer;
#define event_t __event_pointer

#define __AS_OPAQUE(event) ({ event_t __given = event; *(private __opaque_event *)&__given; })
#define __AS_POINTER(event) ({ __opaque_event __returned = event; *(private event_t *)&__returned; })

#define async_work_group_copy(target, source, count, event) \
    __AS_POINTER(async_work_group_copy(target, source, count, __AS_OPAQUE(event)))
#define async_work_group_strided_copy(target, source, count, stride, event) \
    __AS_POINTER(async_work_group_strided_copy(target, source, count, stride, __AS_OPAQUE(event)))
#define wait_group_events(count, events) wait_group_events(count, (private __opaque_event *)(events))
#endif
