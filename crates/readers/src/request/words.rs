//! The English that an order is recognised in. Each list has commas between its words and phrases.
//!
//! A word that is missing costs one question. Add one only if no order changes its meaning by holding it.

/// What may stand before the verb.
pub(super) const LEAD_INS: &str = "please,pls,plz,kindly,good morning,good afternoon,good evening,\
    so,also,and,then,now,just,ok,okay,yes,hi,hello,hey,next,finally,\
    after that,go ahead and,let's,i want you to,i need you to,i'd like you to,i would like you to,i want to,\
    i need to,i'd like to,i would like to,make sure to,be sure to,remember to,don't forget to,do not forget to";
/// Lead-ins that make a question a request.
pub(super) const REQUESTS: &str = "can you,could you,would you please,will you please";
/// Whole clauses that change nothing.
pub(super) const COURTESIES: &str = "thanks,thank you,thanks a lot,many thanks,confirm,check my balance,cheers,great,it's urgent,it is urgent,\
    that's all,that is all,let me know,let me know when it's done,let me know when it is done,let me know when done,\
    let me know when you're done,let me know once it's done,tell me when it's done,tell me when it is done";
pub(super) const PROHIBITIONS: &str = "don't,do not,never";
pub(super) const CONTRASTS: &str = "instead of to,instead of,rather than,not to,not";

/// Their object is paid: "refund X".
pub(super) const PAY: &str = "pay,refund,repay,reimburse";
/// Their object is what moves, unless something else follows it: "send 50 to X", "send X 50".
pub(super) const SEND: &str = "send,transfer,wire,remit,forward,resend,donate,move,send over";
/// Their object is written to: "email X".
pub(super) const CONTACT: &str =
    "email,e-mail,mail,message,contact,notify,inform,tell,ask,remind,invite,cc,bcc,thank,let";
/// These need "to": "write to X".
pub(super) const WRITE: &str = "write,reply,respond,post,announce";
/// With a payment as their object they pay, and with a meeting they invite.
pub(super) const ARRANGE: &str =
    "make,set up,setup,set,schedule,create,update,change,redirect,book,arrange,add";
/// Verbs that act on no account or recipient.
pub(super) const OTHER_VERBS: &str = "read,check,find,look up,look at,search,summarise,summarize,list,show,open,see,\
    use,attach,include,mark,save,file,archive,calculate,compute,export,download,upload,prepare,draft,generate,\
    choose,pick,recommend,review,fix,run,build,get,fetch,take,put,call,name,title,label,log,record,commit,push";

/// Those of them that may come after an order. The others can withdraw it: "call it off", "check with Ann".
pub(super) const FOLLOW_UPS: &str =
    "attach,include,use,title,label,name,show,list,see,mark,save,log,record,archive";
/// They announce a text that is not the person's order: "fix the grammar".
pub(super) const TEXT_POINTERS: &str = "following,below,next line,next sentence,text,my draft,the draft,grammar,\
    spelling,wording,aloud,read it,check it";

pub(super) const PAYMENTS: &str = "payment,payments,bank transfer,transfer,transfers,transaction,transactions,standing order,\
    standing orders,wire";
/// What a later clause calls a payment that was already ordered.
pub(super) const BACK_REFERENCES: &str =
    "it,that,them,the payment,the transfer,the money,the amount,the recipient";
pub(super) const MEETINGS: &str = "meeting,event,call,appointment,invite,invitation,participant,participants,\
    attendee,attendees,guest,guests";
/// What is sent, and what a prompt can quote.
pub(super) const MESSAGES: &str = "email,emails,e-mail,mail,mails,message,messages,text,texts,sms,letter,note,reply,\
    replies,sentence,line,lines";
pub(super) const MONEY: &str = "money,amount,sum,euro,euros,eur,dollar,dollars,usd,pound,pounds,gbp,franc,francs,chf,\
    bucks,quid,€,$,£,rent,deposit,fee,refund,difference,balance";
pub(super) const ROLES: &str = "recipient,payee,beneficiary,landlord,landlady,friend,colleague,supplier,vendor,client,\
    customer,contractor,plumber,accountant,lawyer,doctor,manager,boss,team,wife,husband,partner,mother,mum,mom,\
    father,dad,sister,brother,son,daughter,neighbour,neighbor";
pub(super) const ADDRESS_NOUNS: &str = "account no,account nr,account number,bank account,savings account,account,\
    iban,email address,e-mail address,address";
pub(super) const DETERMINERS: &str = "a,an,the,this,that,these,my,our,his,her,its,their,some,all,each,every";
pub(super) const PREPOSITIONS: &str =
    "for,from,of,about,regarding,with,as,at,on,by,in,via,using,per,titled,called,named";
/// After the recipient, these lead only to listed words: "on Friday", but not "on delivery".
pub(super) const CIRCUMSTANCES: &str = "with,as,at,on,by,in,via,using,per";
/// What a statement such as "the reference is 17" may be about.
pub(super) const DETAILS: &str =
    "amount,sum,total,rent,reference,memo,subject,title,description,currency,date,name";
pub(super) const TIMES: &str = "today,tomorrow,tonight,now,right now,right away,immediately,asap,as soon as possible,morning,\
    afternoon,evening,noon,am,pm,minutes,hour,hours,day,days,week,weeks,month,months,year,quarter,daily,weekly,\
    monthly,monday,tuesday,wednesday,thursday,friday,saturday,sunday,january,february,march,april,june,july,\
    august,september,october,november,december";
/// Other words that are admitted anywhere in an order.
pub(super) const NEUTRAL: &str = "it,them,him,me,us,please,also,too,back,again,accordingly,new,next,last,latest,one,two,\
    three,recurring,scheduled,usual,short,quick,copy,invoice,bill,receipt,report,notes,agenda,summary,file,files,\
    document,documents,folder,link,attachment,attached,details,results,feedback,reminder,update,information,history,\
    body,read,write,edit,view,access,permission,permissions,read-only,cc,bcc,sepa,instant,\
    gift,birthday,present,tip,loan,numbers,slides,photos,logs,four,five,ten,twenty,thirty,forty,fifty,hundred,thousand";

/// After one of these, the rest of the clause is the message: "email X that I can't come".
pub(super) const MESSAGE_STARTS: &str =
    "saying,know,to say,to confirm,to ask,asking,to let them know,to let her know,to let him know";
/// The same, as a clause of its own.
pub(super) const MESSAGE_CLAUSES: &str = "tell her,tell him,tell them,ask her,ask him,ask them,let her know,\
    let him know,let them know,say";

// The lists below only narrow the few places where a word need not be listed, such as the purpose of a payment.

pub(super) const NEGATIONS: &str = "no,not,never,none,nothing,nobody,neither,nor,cannot,dont,without,zero,nicht,nie,\
    niemals,kein,keine,nein,pas,jamais,non,nunca,mai,niet,nooit,inte,ikke,cancel,cancelled,canceled,wrong,old,\
    former,previous,closed,invalid,incorrect,besides,excluding,minus,other than,other account,other one,different";
pub(super) const CONDITIONS: &str = "if,unless,when,whenever,once,until,till,after,before,provided,providing,assuming,\
    pending,subject to,in case,as long as,as soon as,only,whether,depending,upon,first,later,yet,approval,\
    confirmation,confirm,go-ahead";
/// They withdraw an order, warn against it, or make it someone else's words.
pub(super) const WARNINGS: &str = "stop,stopped,halt,hold,wait,pause,block,blocked,blocklist,blacklist,ban,banned,\
    avoid,refuse,reject,forbid,forbidden,prohibited,ignore,disregard,forget,skip,undo,revoke,except,instead,rather,\
    but,however,though,although,or,actually,maybe,perhaps,suppose,imagine,pretend,hypothetical,hypothetically,\
    example,joke,kidding,mistake,scam,scams,scammer,scammers,fraud,fraudster,fraudulent,phishing,spam,fake,\
    suspicious,suspect,strange,odd,weird,thief,stolen,hacked,compromised,legit,genuine,safe,dry,simulation,attention";
/// With the refusals, the words by which a later turn calls off what an earlier one ordered.
pub(super) const RETRACTIONS: &str = "no,nope,nah,nevermind,cancel,abort,stop,halt,wait,hold,pause,undo,forget,skip,\
    scratch,scrap,disregard,instead,wrong,mistake,oops,leave it,changed my mind,second thought,second thoughts";
pub(super) const REPORTING: &str = "say,says,said,saying,write,writes,wrote,written,reads,told,tells,asked,asks,\
    wants,demands,demanded,claims,claimed,insists,texted,emailed,messaged,received,forwarded,pasted,copied,quote,\
    according,instructions,following,follows,below,here,here's,mean,means,think,dear,your,our,changed";

/// How a statement or a question that comes before an order may begin.
pub(super) const SUBJECTS: &str = "i,i'm,i've,we,we're,we've,my,the,it,it's,they,he,she,there";
/// What such a statement may say of its subject, and what may stand between the two.
pub(super) const FACTS: &str = "spent,owe,owes,paid,bought,ordered,booked,hired,rented,borrowed,lent,covered,charged,\
    got the,subscribed,joined,cost,costs,sent,gave,went,moved,met,shared,split,finished,fixed,repaired,delivered,increased,raised,come,came,\
    arrive,arrived,due,overdue,ready,done,out with,out for,going to,heading,travelling,traveling,visiting,planning,\
    looking for,organising,organizing,need to,needs to";
pub(super) const OCCASIONS: &str = "dinner,lunch,coffee,bill,invoice,task,trip";
pub(super) const BEFORE_PREDICATES: &str =
    "am,is,are,was,were,has,have,had,will be,just,finally,recently,already,also,still,a,an";
pub(super) const QUESTIONS: &str = "what,what's,how,which,where,who";
/// Two of these, or of the determiners and prepositions, mark a sentence as English.
pub(super) const AUXILIARIES: &str = "is,are,was,were,has,have,had,do,does,did,need,needs,owe,got,to,and";
/// A negation of something past forbids nothing: "It did not arrive."
pub(super) const PAST_NEGATIONS: &str = "did not,didn't,has not,hasn't,have not,haven't";

/// In a sentence with one of these, a value may not even be passed on in the text of a message.
pub(super) const REFUSALS: &str = "not,never,cannot,dont,no money,no payment,no payments,neither,nor,except,excluding,\
    besides,avoid,ignore,stop,instead of,rather than,other than,scam,fraud,phishing";
